"""Words as people type them: without the case, accents and ligatures that FTS5 tells apart."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate, takewhile

# FTS5 would take a whole sentence in these scripts for one word: Thai, Lao, Myanmar, Khmer, kana,
# Han, and Hangul, which joins particles to its words.
UNSPACED_SCRIPTS = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff"
    "\uac00-\ud7af\uf900-\ufaff\uff66-\uff9f\U00020000-\U000323af"
)
_UNSPACED = re.compile(f"([{UNSPACED_SCRIPTS}])")

# Other marks, such as the vowels of Hindi or Thai, make a different word.
_OPTIONAL_MARK = re.compile("COMBINING (?!KATAKANA)|HEBREW|ARABIC|SYRIAC|VARIATION|DEVA.* NUKTA")
_LATIN_VARIANT = re.compile("LATIN SMALL LETTER (?:DOTLESS |OPEN )?([A-Z])(?: WITH .*| BAR)?")
_TYPED_AS = {
    **{"æ": "ae", "œ": "oe", "þ": "th", "ð": "d", "ŋ": "n", "ə": "e"},
    # Arabic and Persian keyboards differ in alef, yeh, kaf and heh.
    **dict(zip("\u0671\u0649\u06cc\u06a9\u0629", "\u0627\u064a\u064a\u0643\u0647", strict=True)),
    # The tatweel, and apostrophes that Unicode counts as letters.
    **dict.fromkeys("\u0640\u02b9\u02bb\u02bc\u02be\u02bf", ""),
}
# Unicode splits these, but to their readers each is a letter of its own.
_WHOLE_LETTERS = "й\u0e33\u0eb3"
_ZERO_WIDTH_SPACE = "\u200b"


class _Folds(dict[int, str]):
    """A table for str.translate that fills as it is used."""

    def __missing__(self, code: int) -> str:
        self[code] = folded = _fold_character(chr(code))
        return folded


_FOLDS = _Folds()


def fold(text: str) -> str:
    return text.translate(_FOLDS)


def places_before_folding(text: str, places: Sequence[int]) -> Sequence[int]:
    """Where rising places in fold(text) lie in the text. A mark stays with its letter."""
    if text.isascii() or not places:
        return places
    lengths = (len(_FOLDS[ord(character)]) for character in text)
    ends = list(takewhile(lambda end: end <= places[-1], accumulate(lengths)))
    return [bisect_right(ends, place) for place in places]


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


def _fold_character(character: str) -> str:
    category = unicodedata.category(character)
    if category == "So" or character == _ZERO_WIDTH_SPACE:
        return " "  # FTS5 takes emoji that are newer than its tables for letters.
    if category == "Cf":
        return ""
    if category[0] not in "LMN":
        return character
    if character.lower() in _WHOLE_LETTERS:
        return character.lower()
    parts = unicodedata.normalize("NFKD", character).casefold()
    return unicodedata.normalize("NFC", "".join(map(_as_typed, parts)))


def _as_typed(part: str) -> str:
    name = unicodedata.name(part, "")
    if unicodedata.category(part)[0] == "M" and _OPTIONAL_MARK.match(name):
        return ""
    if variant := _LATIN_VARIANT.fullmatch(name):
        return variant[1].lower()
    return str(int(part)) if part.isdecimal() else _TYPED_AS.get(part, part)
