"""Marks what a search matched in a text, and picks the passage to show."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from pushsync_plugin.fulltext.analysis import is_unspaced, stems, word_pattern
from pushsync_plugin.fulltext.folding import UNSPACED_SCRIPTS, fold, places_before_folding
from pushsync_plugin.fulltext.query import AllOf, AnyOf, Condition, Prefix, Slip, Terms
from pushsync_plugin.fulltext.results import Part

SNIPPET_LENGTH = 220
_LEAD_IN = 50
_MOST_MARKS = 50
_ELLIPSIS = "…"
_COMPOUND = re.compile(r"[^\W_]+(?:(?:[-\u2010\u2011'\u2019.][^\W_]+)+|\+\+|#)")
_JOINERS = re.compile(r"[-\u2010\u2011'\u2019.]")
_STRETCH = re.compile(r".{1,4000}\S{0,100}", re.DOTALL)
_LETTER = f"[^\\W_{UNSPACED_SCRIPTS}]"
_WITHIN_A_WORD = re.compile(f"(?<={_LETTER}){_LETTER}")


class Mark(NamedTuple):
    start: int
    end: int
    word: str


class Highlighter:
    """For one field of the index. It goes by the condition, so it marks what the engine matched."""

    def __init__(self, condition: Condition, field: str, language: str) -> None:
        self._language = language
        self._words: set[str] = set()
        self._stems: set[str] = set()
        self._phrases: list[str] = []
        self._patterns: list[str] = []
        for leaf in _leaves(condition):
            if leaf.field == field:
                self._add(leaf)
        self._loose = re.compile("|".join(self._patterns) or "(?!)")
        self._phrase = re.compile("|".join(self._phrases) or "(?!)")
        # Analysing each word of a long file would be slow, so only likely ones are looked at.
        roots = (*self._words, *(stem.split("_")[2] for stem in self._stems))
        # A stem's last letters may not be the word's, and a compound may be parted anywhere.
        heads = {root[: max(2, len(root) - 3)] for root in roots if root}
        starts = (f"{_JOINERS.pattern}?".join(map(re.escape, head)) for head in heads)
        self._candidate = re.compile("|".join([*starts, *self._patterns, *self._phrases]) or "(?!)")

    def marks(self, text: str) -> list[Mark]:
        return list(islice(self._marks(text), _MOST_MARKS))

    def _marks(self, text: str) -> Iterator[Mark]:
        for stretch in _STRETCH.finditer(text):
            found = list(self._find(fold(stretch[0])))
            places = places_before_folding(stretch[0], [at for mark in found for at in mark[:2]])
            for mark, start, end in zip(found, places[::2], places[1::2], strict=True):
                yield Mark(stretch.start() + start, stretch.start() + end, mark.word)

    def _add(self, leaf: Terms | Prefix | Slip) -> None:
        if isinstance(leaf, Prefix):
            self._patterns.append(f"{re.escape(leaf.start)}\\w*")
        elif isinstance(leaf, Slip):
            self._patterns.append("(?<![a-z])(?:{})".format(leaf.pattern.replace(".", r"\w")))
        elif len(leaf.terms) > 1 or is_unspaced(leaf.terms[0]):
            self._phrases.append(r"[\W_]{0,9}".join(map(re.escape, leaf.terms)))
        else:
            (self._stems if leaf.terms[0].startswith("_") else self._words).add(leaf.terms[0])

    def _find(self, folded: str) -> Iterator[Mark]:
        place, known = 0, dict[str, bool]()
        while candidate := self._candidate.search(folded, place):
            start = candidate.start()
            place = start + 1
            if _WITHIN_A_WORD.match(folded, start):
                continue
            if phrase := self._phrase.match(folded, start):
                place = phrase.end()
                yield Mark(start, place, phrase[0])
                continue
            for match in (word_pattern().match(folded, start), _COMPOUND.match(folded, start)):
                if match is None:
                    continue
                if match[0] not in known:
                    known[match[0]] = self._matches(_JOINERS.sub("", match[0]))
                if known[match[0]]:
                    place = match.end()
                    yield Mark(start, place, match[0])
                    break

    def _matches(self, word: str) -> bool:
        if word in self._words or self._loose.fullmatch(word):
            return True
        return not self._stems.isdisjoint(stems(word, self._language))


def marked(
    text: str, marks: list[Mark], start: int = 0, end: int | None = None
) -> tuple[Part, ...]:
    """A stretch of the text in parts, with an ellipsis where it is cut."""
    end = len(text) if end is None else end
    parts, place, before = [], start, _ELLIPSIS if start else ""
    for mark in marks:
        if place <= mark.start and mark.end <= end:
            parts += [
                Part(before + text[place : mark.start]),
                Part(text[mark.start : mark.end], True),
            ]
            place, before = mark.end, ""
    parts.append(Part(before + text[place:end] + (_ELLIPSIS if end < len(text) else "")))
    return tuple(Part(re.sub(r"\s+", " ", text), is_marked) for text, is_marked in parts if text)


def passage(text: str, marks: list[Mark]) -> tuple[Part, ...]:
    """The passage that holds the most different matches, cut between words where it can be."""

    def variety(first: Mark) -> int:
        beyond = bisect_left(marks, (first.start + SNIPPET_LENGTH - _LEAD_IN,))
        return len({mark.word for mark in marks[bisect_left(marks, first) : beyond]})

    best = max(marks, key=variety, default=Mark(0, 0, ""))
    start = max(0, min(best.start - _LEAD_IN, len(text) - SNIPPET_LENGTH))
    if start and (space := text.find(" ", start, best.start)) >= 0:
        start = space + 1
    end = max(start + SNIPPET_LENGTH, best.end)
    if end < len(text) and (space := text.rfind(" ", max(best.end, end - _LEAD_IN), end)) >= 0:
        end = space
    return marked(text, marks, start, min(end, len(text)))


def _leaves(condition: Condition) -> Iterator[Terms | Prefix | Slip]:
    if isinstance(condition, AllOf | AnyOf):
        for part in condition.parts:
            yield from _leaves(part)
    elif isinstance(condition, Terms | Prefix | Slip):
        yield condition
