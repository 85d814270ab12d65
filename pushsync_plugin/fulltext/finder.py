"""One search: the engine filters, the host has the last word, and few results are widened."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import replace

from pushsync_plugin.errors import PushSyncError
from pushsync_plugin.fulltext.analysis import STEMMERS
from pushsync_plugin.fulltext.matching import condition_for, most_languages
from pushsync_plugin.fulltext.narrowing import choices_of, facet_place, scope_of, with_keys
from pushsync_plugin.fulltext.parsing import parse
from pushsync_plugin.fulltext.query import AllOf, Answer, Condition, Count, Engine, Match, Query
from pushsync_plugin.fulltext.request import SearchRequest, Visitor
from pushsync_plugin.fulltext.results import FacetValue, Results
from pushsync_plugin.fulltext.shaping import Shaper

PATIENCE = 2.0
"""Seconds that a visitor waits for the engine."""
FEW = 3
FACET_SIZE = 10
CHECKED_AHEAD = 200
"""How many hits count, from the page's first on, while the index is behind on rights."""
MOST_RANKED_KEYS = 100_000


class SearchUnavailable(PushSyncError):
    """The host's own search must step in. The message is for administrators."""


class Finder:
    def __init__(
        self,
        engine: Engine,
        request: SearchRequest,
        visitor: Visitor,
        *,
        language: str = "en",
        rights_waiting: bool = False,
        patience: float = PATIENCE,
    ) -> None:
        self._engine, self._request, self._visitor = engine, request, visitor
        self._language, self._behind = language, rights_waiting
        self._deadline = time.monotonic() + patience
        self._typed = parse(request.words)
        self._scope = scope_of(request, visitor.grants)
        self._checked: set[str] = set()
        self._refused: set[str] = set()
        self._widened = False

    def results(self) -> Results:
        request = self._request
        if self._is_hopeless() or self._refuses([request.within] if request.within else ()):
            return Results(page=request.page)
        counts = {name: Count(*facet_place(name), FACET_SIZE) for name in request.facets}
        page = Query(
            AllOf(),
            AllOf((self._scope, *choices_of(request))),
            sort="newest"
            if request.sort == "relevance" and not self._typed.wanted
            else request.sort,
            offset=(request.page - 1) * request.page_size,
            limit=request.page_size,
            counts=tuple(counts.values()),
        )
        words, answer = self._widening(page)
        if not self._visitor.sees_all_ancestors:
            paths = ((match.document or {}).get("path") or () for match in answer.matches)
            self._refuses(ancestor["key"] for path in paths for ancestor in path)
        facets = {name: _facet(count, answer) for name, count in counts.items()}
        return Results(
            total=answer.total,
            hits=tuple(map(Shaper(words, self._language, self._refused).hit, answer.matches)),
            facets={name: values for name, values in facets.items() if values},
            page=request.page,
            pages=min(-(-answer.total // request.page_size), request.last_page),
            widened=self._widened,
            partial=self._behind and answer.total == page.offset + CHECKED_AHEAD,
        )

    def ranked_keys(self, limit: int, *, widen: bool = True) -> Sequence[Match]:
        if self._is_hopeless():
            return []
        self._behind = False  # The host checks each of these keys, and nothing is counted.
        query = Query(AllOf(), self._scope, limit=limit, documents=False)
        if widen:
            return self._widening(query)[1].matches
        exact = condition_for(self._typed, self._languages(), widened=False)
        return self._find(replace(query, words=exact)).matches

    def _is_hopeless(self) -> bool:
        """Only signs were typed. That finds nothing, whereas typing nothing finds all."""
        return bool(self._request.words.strip()) and not (
            self._typed.wanted or self._typed.unwanted
        )

    def _widening(self, query: Query) -> tuple[Condition, Answer]:
        languages = self._languages()
        exact = condition_for(self._typed, languages, widened=False)
        answer = self._checked_answer(replace(query, words=exact))
        if answer.total >= FEW:
            return exact, answer
        wide = condition_for(self._typed, languages, widened=True)
        # Picking a facet's value must give the hits that were counted for it, and no others.
        unpicked = Query(exact, self._scope, limit=FEW, documents=False)
        if wide == exact or (
            choices_of(self._request) and self._checked_answer(unpicked).total >= FEW
        ):
            return exact, answer
        wider = self._checked_answer(replace(query, words=wide))
        self._widened = wider.total > answer.total
        return (wide, wider) if self._widened else (exact, answer)

    def _languages(self) -> list[str]:
        """Where not all fit in a query, those that most of the visitor's records have go first."""
        languages = sorted(STEMMERS.keys() & self._engine.languages(self._time_left()))
        if len(languages) > most_languages(self._typed):
            count = Count("language", "", len(STEMMERS))
            answer = self._find(Query(AllOf(), self._scope, limit=0, counts=(count,)))
            return [each.value for each in _facet(count, answer) if each.value in STEMMERS]
        return languages

    def _checked_answer(self, query: Query) -> Answer:
        """Once the index is known to be behind on rights, only hits that the host checks count."""
        if not self._behind:
            answer = self._find(query)
            self._behind = self._refuses(match.key for match in answer.matches)
            if not self._behind:
                return answer
        checked = with_keys(self._first_readable(query, query.offset + CHECKED_AHEAD))
        return self._find(replace(query, filter=AllOf((query.filter, checked))))

    def _first_readable(self, query: Query, most: int) -> list[str]:
        """Refused keys are made up for, or the number of those that are left would tell of them."""
        ahead = replace(query, offset=0, limit=most, counts=(), documents=False)
        while True:
            keys = [match.key for match in self._find(ahead).matches]
            self._refuses(keys)
            readable = [key for key in keys if key not in self._refused]
            if len(readable) >= most or len(keys) < ahead.limit:
                return readable[:most]
            ahead = replace(ahead, limit=min(2 * ahead.limit, MOST_RANKED_KEYS))

    def _find(self, query: Query) -> Answer:
        return self._engine.find(query, self._time_left())

    def _refuses(self, keys: Iterable[str]) -> bool:
        """Have the host check the keys that it has not yet, and say if it refused any of those."""
        new = [key for key in dict.fromkeys(keys) if key not in self._checked]
        refused = set(new).difference(self._visitor.may_read(new)) if new else set()
        self._checked.update(new)
        self._refused |= refused
        return bool(refused)

    def _time_left(self) -> float:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise SearchUnavailable("Checking the hits took too long.")
        return left


def _facet(count: Count, answer: Answer) -> tuple[FacetValue, ...]:
    counted = sorted(answer.counts.get(count, {}).items(), key=lambda pair: (-pair[1], pair[0]))
    return tuple(FacetValue(value.removeprefix(count.prefix), total) for value, total in counted)
