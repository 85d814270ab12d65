"""The query that an engine translates, and its answer. `entries` names the fields.

Rights, narrowing and widening are already part of the condition. All text in it is data: an
engine must never parse it as its own syntax.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

Sort = Literal["relevance", "newest", "oldest"]


@dataclass(frozen=True, slots=True)
class Terms:
    """These terms of a text field, next to each other. The score is BM25 times the weight."""

    field: str
    terms: tuple[str, ...]
    weight: float = 1.0


@dataclass(frozen=True, slots=True)
class Prefix:
    """Any term of a text field that starts so, however many there are. The score is the weight."""

    field: str
    start: str
    weight: float = 1.0


@dataclass(frozen=True, slots=True)
class Slip:
    """Any term that is this word but for one letter added, dropped, changed or swapped.

    The score is the weight. An engine must not keep to the most frequent of such terms, since
    records that the visitor may not read would then decide what is found.
    """

    field: str
    word: str
    weight: float = 1.0

    @property
    def pattern(self) -> str:
        """The same as a regular expression for whole terms. The word holds only letters."""
        cuts = [(self.word[:place], self.word[place:]) for place in range(len(self.word) + 1)]
        added = [f"{head}.{tail}" for head, tail in cuts]
        changed = [f"{head}.?{tail[1:]}" for head, tail in cuts[:-1]]
        swapped = [f"{head}{tail[1]}{tail[0]}{tail[2:]}" for head, tail in cuts[:-2]]
        return "|".join([*added, *changed, *swapped])


@dataclass(frozen=True, slots=True)
class Values:
    """A value field holds one of these, of which there may be none or thousands. No score."""

    field: str
    values: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Dates:
    """The date field is at least `first` and less than `beyond`. No score."""

    first: int
    beyond: int


@dataclass(frozen=True, slots=True)
class AnyOf:
    """At least one part matches, so with no parts nothing does. Scores add up."""

    parts: tuple["Condition", ...]


@dataclass(frozen=True, slots=True)
class AllOf:
    """All `parts` match and nothing in `without` does. With no parts, start from all entries.

    The scores of `parts` add up, and so do those of `preferred`, which need not match.
    """

    parts: tuple["Condition", ...] = ()
    without: tuple["Condition", ...] = ()
    preferred: tuple["Condition", ...] = ()


Condition = Terms | Prefix | Slip | Values | Dates | AnyOf | AllOf


class Count(NamedTuple):
    """Asks for the most frequent values of a field that start with `prefix`, among all matches."""

    field: str
    prefix: str
    limit: int


@dataclass(frozen=True)
class Query:
    words: Condition
    """Entries must match this, and are scored by it."""
    filter: Condition
    """They must match this too. It recurs between queries, and has no say in the score."""
    sort: Sort = "relevance"
    """Ties must fall in the same order each time, or pages would overlap."""
    offset: int = 0
    limit: int = 10
    """It may be 0, and with `offset` it is at most 10,000 unless `documents` is false."""
    counts: tuple[Count, ...] = ()
    documents: bool = True
    """False if only the keys are needed, of which there may then be 100,000."""


class Match(NamedTuple):
    key: str
    score: float
    document: Mapping[str, Any] | None = None
    """The parsed payload."""


@dataclass(frozen=True)
class Answer:
    total: int
    """The exact number of entries that match."""
    matches: Sequence[Match]
    counts: Mapping[Count, Mapping[str, int]] = field(default_factory=dict)
    """Values keep their prefix, and none has a count of 0."""
    version: int | None = None
    """That of the index's newest change, from an engine that knows it at no cost."""


@runtime_checkable
class Engine(Protocol):
    """An agent that can be searched. `interfaces.ISearchable` says what it promises."""

    def find(self, query: Query, timeout: float) -> Answer: ...

    def languages(self, timeout: float) -> Collection[str]: ...
