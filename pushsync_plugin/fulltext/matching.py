"""What typed words match, and how much each match counts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

from pushsync_plugin.fulltext.analysis import compounds, is_unspaced, signed_words, stems
from pushsync_plugin.fulltext.entries import UNSTEMMED_FIELDS
from pushsync_plugin.fulltext.parsing import Piece, Typed
from pushsync_plugin.fulltext.query import AllOf, AnyOf, Condition, Prefix, Slip, Terms

WEIGHTS = {
    "title": 5.0,
    "person": 3.0,
    "keyword": 1.5,
    "file": 1.5,
    "text": 1.0,
    "affiliation": 0.7,
    "location": 0.7,
}
_VERY_WORD_WEIGHT = 0.5
"""What the word as it was typed adds to its stem."""
_UNWIDENED_WEIGHT = 100.0
_PREFIX_WEIGHT = 1.0
_SLIP_WEIGHT = 0.8
_SLIP_LENGTHS = range(4, 25)
_MOST_WITH_SLIPS = 12
_MOST_TO_JOIN = 5
_MOST_PARTS = 4
# Lucene refuses a query with over 1,024 clauses, and each stem is one in each field.
_MOST_STEMS = 32


def condition_for(typed: Typed, languages: Sequence[str], *, widened: bool) -> Condition:
    """All words must match, each in any field. Widening adds unfinished words and slips."""
    pieces = typed.pieces
    exact = _Matcher(
        languages=languages[: most_languages(typed)],
        last=pieces[-1] if pieces else None,
        most_parts=_MOST_PARTS if _size(typed) <= _MOST_STEMS // 2 else 1,
    )
    matcher = replace(exact, widened=widened, slips=widened and len(pieces) <= _MOST_WITH_SLIPS)
    preferred: list[Condition] = []
    if len(words := tuple(word for piece in pieces for word in piece.words)) > 1:
        preferred += exact.phrase(["title", "person", "text"], words)
    if matcher.slips and pieces:
        preferred.append(AllOf(replace(exact, weight=_UNWIDENED_WEIGHT).wanted(typed)))
    unwanted = map(replace(exact, most_parts=1).piece, typed.unwanted)
    return AllOf(matcher.wanted(typed), tuple(unwanted), tuple(preferred))


def most_languages(typed: Typed) -> int:
    """In how many languages these words can be stemmed."""
    return max(1, _MOST_STEMS // (_size(typed) or 1))


def _size(typed: Typed) -> int:
    """A piece of several words also counts as one compound."""
    lengths = (len(piece.words) for piece in (*typed.pieces, *typed.unwanted))
    return sum(min(length, _MOST_PARTS) + (length > 1) for length in lengths)


@dataclass(frozen=True)
class _Matcher:
    languages: Sequence[str]
    widened: bool = False
    slips: bool = False
    last: Piece | None = None
    most_parts: int = _MOST_PARTS
    """A piece with more words than this, such as an address, must match as a phrase."""
    weight: float = 1.0

    def wanted(self, typed: Typed) -> tuple[Condition, ...]:
        ways = {choice: list(map(self.piece, choice)) for choice in typed.wanted}
        if self.widened and len(typed.pieces) <= _MOST_TO_JOIN:
            # "web assembly" may be written as one word.
            for run in dict.fromkeys([*pairwise(typed.wanted), typed.wanted]):
                pieces = [piece for piece, *others in run if not others]
                word = "".join(word for piece in pieces for word in piece.words)
                if len(pieces) == len(run) > 1 and not any(p.field or p.quoted for p in pieces):
                    for choice in run:
                        ways[choice] += self.phrase(list(WEIGHTS), [word])
        return tuple(map(_any, ways.values()))

    def phrase(self, fields: list[str], terms: Sequence[str], share: float = 1) -> list[Condition]:
        return [Terms(each, tuple(terms), WEIGHTS[each] * self.weight * share) for each in fields]

    def piece(self, piece: Piece) -> Condition:
        fields = [piece.field] if piece.field else list(WEIGHTS)
        signed = signed_words(piece.text)
        if signed and len(piece.words) == 1:
            without_signs = self.phrase(fields, piece.words, share=0.01) if self.widened else []
            return _any([*self.phrase(fields, signed), *without_signs])
        runs = _runs(piece.words)
        if piece.quoted or len(runs) > self.most_parts:
            return _any(self.phrase(fields, piece.words))
        unfinished = piece.starred or (self.widened and piece is self.last)
        # One letter starts a large part of the index, so only a last one with a star counts.
        shortest = 1 if piece.starred and piece is self.last else 2
        unfinished = unfinished and len(piece.words[-1]) >= shortest
        if len(runs) == 1:
            return self._run(fields, runs[0], piece.text, unfinished)
        apart = [self._run(fields, run, run[0], unfinished and run is runs[-1]) for run in runs]
        joined = [self._run(fields, (word,), word, False) for word in compounds(piece.text)[:1]]
        return _any([AllOf(tuple(apart)), *joined])

    def _run(
        self, fields: list[str], run: tuple[str, ...], spelt: str, unfinished: bool
    ) -> Condition:
        if is_unspaced(word := run[0]):
            return _any(self.phrase(fields, run))
        found = [stem for language in self.languages for stem in stems(spelt, language)]
        ways = self.phrase(fields, run, _VERY_WORD_WEIGHT if found else 1)
        for stem in found:
            ways += self.phrase([each for each in fields if each not in UNSTEMMED_FIELDS], [stem])
        if unfinished:
            ways += [Prefix(field, word, WEIGHTS[field] * _PREFIX_WEIGHT) for field in fields]
        # A slip in a number or a code gives another one, not a misspelling.
        if self.slips and word.isalpha() and len(word) in _SLIP_LENGTHS:
            ways += [Slip(field, word, WEIGHTS[field] * _SLIP_WEIGHT) for field in fields]
        return _any(ways)


def _runs(words: Sequence[str]) -> list[tuple[str, ...]]:
    """Each word alone, but letters of a script without spaces together."""
    runs: list[tuple[str, ...]] = []
    for unspaced, group in groupby(words, is_unspaced):
        run = tuple(group)
        runs += [run] if unspaced else [(word,) for word in run]
    return runs


def _any(ways: Iterable[Condition]) -> Condition:
    parts = tuple(ways)
    return parts[0] if len(parts) == 1 else AnyOf(parts)
