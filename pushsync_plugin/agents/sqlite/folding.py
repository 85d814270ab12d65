"""The words that FTS5 cannot fold by itself, in the form in which people type them."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache

from pushsync_plugin.fulltext.folding import UNSPACED_SCRIPTS, fold

_UNSPACED = re.compile(f"([{UNSPACED_SCRIPTS}])")


def index_form(text: str) -> str:
    """Folded, and with each letter of a script without spaces made a word."""
    # Folding leaves half-width kana apart from their voicing marks.
    folded = unicodedata.normalize("NFC", fold(unicodedata.normalize("NFC", text)))
    return " ".join(filter(None, _UNSPACED.split(folded)))


def folded_words(*texts: str | None) -> str:
    """The index form of just those words that FTS5 would not find by it."""
    words = [word for text in texts if text and not text.isascii() for word in _hard_words(text)]
    return index_form(" ".join(words)) if words else ""


def _hard_words(text: str) -> Iterator[str]:
    is_hard = _hard_character().search
    for line in filter(is_hard, text.splitlines()):
        yield from [line] if _UNSPACED.search(line) else filter(is_hard, line.split())


@cache
def _hard_character() -> re.Pattern[str]:
    alphabets_and_punctuation = map(chr, range(0x2070))
    easy = "".join(filter(_is_folded_by_fts5, alphabets_and_punctuation))
    return re.compile(f"[^{re.escape(easy)}€]")


def _is_folded_by_fts5(character: str) -> bool:
    base = unicodedata.normalize("NFD", character)[0]
    if _UNSPACED.match(character) or unicodedata.normalize("NFC", character) != character:
        return False
    # Its tables are old, so it is trusted with Latin-1 to Latin Extended-A, Vietnamese and Russian.
    if character < "\u0180" or "\u1ea0" <= character <= "\u1ef9":
        return fold(character) == base.lower()
    if "\u0400" <= character < "\u0460":
        return fold(character) == character.lower()
    return fold(character) == character and unicodedata.combining(character) in (0, 9)
