"""Counts the values of facets among all that match."""

from typing import Any

import tantivy

from pushsync_plugin.agents.tantivy.schema import translate
from pushsync_plugin.fulltext.query import AllOf, AnyOf, Condition, Count, Query, Values

_VALUES_FROM_A_SEGMENT = 1_000
_VALUES_IN_A_RECOUNT = 10_000

Counted = dict[Count, dict[str, int]]


def count_values(searcher: tantivy.Searcher, query: Query) -> Counted:
    words = query.words if isinstance(query.words, AllOf) else AllOf((query.words,))
    # What only adds to a score would still cost time.
    condition = AllOf((*words.parts, query.filter), words.without)
    counted = _aggregate(searcher, condition, [each for each in query.counts if not each.prefix])
    # The host's own facets share one field with all its ids, which an aggregation would go through.
    for count in (each for each in query.counts if each.prefix):
        matching = _matching(searcher, condition)
        totals = searcher.terms_with_prefix(count.field, count.prefix, matching, count.limit)
        counted[count] = {value: total for value, total in totals if total}
    return counted


def _aggregate(searcher: tantivy.Searcher, condition: Condition, counts: list[Count]) -> Counted:
    answers = _ask(searcher, condition, counts)
    counted = {count: _totals(answer) for count, answer in zip(counts, answers, strict=True)}
    # Each segment reports only its own most frequent values, so totals can be too low.
    errors = (answer["doc_count_error_upper_bound"] for answer in answers)
    unsure = [count for count, error in zip(counts, errors, strict=True) if error]
    holders = (Values(each.field, (value,)) for each in unsure for value in counted[each])
    again = [each._replace(limit=_VALUES_IN_A_RECOUNT) for each in unsure]
    recounted = _ask(searcher, AllOf((condition, AnyOf(tuple(holders)))), again)
    for count, exact in zip(unsure, map(_totals, recounted), strict=True):
        counted[count] = {value: exact.get(value, was) for value, was in counted[count].items()}
    return counted


def _ask(searcher: tantivy.Searcher, condition: Condition, counts: list[Count]) -> list[Any]:
    if not counts:
        return []
    asked = {str(number): _aggregation(count) for number, count in enumerate(counts)}
    answers = searcher.aggregate(_matching(searcher, condition), asked)
    return [answers[name] for name in asked]


def _aggregation(count: Count) -> dict[str, Any]:
    in_a_segment = max(count.limit, _VALUES_FROM_A_SEGMENT)
    return {"terms": {"field": count.field, "size": count.limit, "segment_size": in_a_segment}}


def _matching(searcher: tantivy.Searcher, condition: Condition) -> tantivy.Query:
    return translate(condition, searcher) or tantivy.Query.empty_query()


def _totals(answer: dict[str, Any]) -> dict[str, int]:
    return {bucket["key"]: bucket["doc_count"] for bucket in answer["buckets"]}
