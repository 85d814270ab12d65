"""The Indicos that the benchmarks use, and how their rounds become a row."""

from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache
from multiprocessing import get_context
from statistics import median
from typing import Any, NamedTuple

from benchmarks import _indico_side as side
from benchmarks._known_talks import real_talks
from benchmarks.table import Row
from tests.hosts.indico.generated_site import furnish, generate
from tests.hosts.indico.installation import Installation

TALKS = 24
RECORDS = 1 + TALKS + TALKS // 4 + TALKS // 12
"""In each event: itself, its talks, their files and their minutes."""
REPEATS = 3


@cache
def samples():
    return [
        (talk.title, talk.description, talk.people[0].name if talk.people else "Nobody")
        for talk in real_talks()
    ]


class Site(NamedTuple):
    installation: Installation
    process: Any
    category: int

    def do(self, work, *arguments, **options):
        return self.process.submit(work, *arguments, **options).result()

    def add_events(self, count):
        generate(self.installation, self.category, count, TALKS, samples())
        furnish(self.installation)


@contextmanager
def open_site(postgres, name, plugins, events=0):
    with Installation(postgres, name, plugins=plugins) as installation:
        config = [str(installation.config)]
        with ProcessPoolExecutor(1, get_context("spawn"), side.start, config) as process:
            site = Site(installation, process, process.submit(side.add_category).result())
            if events:
                site.add_events(events)
            yield site


def rounds(measure):
    """The first round warms both sides up, and does not count."""
    return [measure() for _ in range(1 + REPEATS)][1:]


def row(work, against, pairs, target, detail, at_least=True):
    """The median of each round's ratio. `detail` is given the medians of both sides."""
    ratios = sorted(first / second for first, second in pairs)
    medians = map(median, zip(*pairs, strict=True))
    detail = f"{detail(*medians)}; from {ratios[0]:.3g} to {ratios[-1]:.3g}"
    return Row(f"Indico: {work}", against, median(ratios), target, at_least, detail)
