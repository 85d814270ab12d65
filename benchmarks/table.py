"""One measured ratio, and the table of them."""

from typing import NamedTuple


class Row(NamedTuple):
    work: str
    against: str
    ratio: float
    target: float | None
    at_least: bool = True
    detail: str = ""

    @property
    def verdict(self):
        if self.target is None:
            return ""
        met = self.ratio >= self.target if self.at_least else self.ratio <= self.target
        return "met" if met else "**missed**"


HEADER = "| Work | Against | Measured | Target | | Detail |\n|---|---|---|---|---|---|"


def as_markdown(row):
    bound = "at least" if row.at_least else "at most"
    target = "" if row.target is None else f"{bound} {row.target:g}"
    cells = (row.work, row.against, f"{row.ratio:.3g}", target, row.verdict, row.detail)
    return f"| {' | '.join(cells)} |"
