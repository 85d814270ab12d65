"""Reads what a visitor typed. Nothing is a syntax error: what is no syntax is words."""

import re
from dataclasses import dataclass

from pushsync_plugin.fulltext.analysis import words_of

PLACEHOLDERS = ("title", "person", "affiliation", "location", "keyword", "file")
MOST_PIECES = 32

_QUOTES = '"“”„«»＂'
_PIECE = re.compile(
    rf"""(?P<minus>(?<!\S)(?:[-\u2212]|(?<=\s)(?-i:NOT)\s+)(?=[\w{_QUOTES}]))?
    (?:(?P<field>{"|".join(PLACEHOLDERS)}):\s*)?
    (?:[{_QUOTES}](?P<phrase>[^{_QUOTES}]*)[{_QUOTES}]|[{_QUOTES}]?(?P<token>[^\s{_QUOTES}]+))""",
    re.VERBOSE | re.IGNORECASE,
)


@dataclass(frozen=True)
class Piece:
    """A phrase in quotes, or what stands between two spaces."""

    text: str
    words: tuple[str, ...]
    field: str | None = None
    quoted: bool = False

    @property
    def starred(self) -> bool:
        return not self.quoted and self.text.endswith("*")


@dataclass(frozen=True)
class Typed:
    wanted: tuple[tuple[Piece, ...], ...]
    """Each is needed. Those with several pieces were joined by OR, and one of these will do."""
    unwanted: tuple[Piece, ...]

    @property
    def pieces(self) -> list[Piece]:
        return [piece for choice in self.wanted for piece in choice]


def parse(text: str) -> Typed:
    """Pieces past the limit are left out, since they would hardly narrow the search."""
    wanted: list[tuple[Piece, ...]] = []
    unwanted: list[Piece] = []
    after_or = False
    for match in _PIECE.finditer(text):
        if match[0] == "OR" and wanted:
            after_or = True
        elif match[0] != "AND" and (piece := _piece(match)).words:
            if match["minus"]:
                unwanted.append(piece)
            elif after_or:
                wanted[-1] += (piece,)
            else:
                wanted.append((piece,))
            after_or = False
        if len(unwanted) + sum(map(len, wanted)) == MOST_PIECES:
            break
    return Typed(tuple(dict.fromkeys(wanted)), tuple(unwanted))


def _piece(match: re.Match[str]) -> Piece:
    text = match["token"] or match["phrase"]
    # Ignoring case, the pattern also takes letters such as the dotless i for a placeholder's.
    field = match["field"] and words_of(match["field"])[0]
    return Piece(text, tuple(words_of(text)), field, quoted=not match["token"])
