"""Counts the values of facets among all that match."""

import re
from typing import Any

import tantivy

from pushsync_plugin.agents.tantivy.schema import translate
from pushsync_plugin.fulltext.query import AllOf, AnyOf, Condition, Count, Query, Values

_VALUES_IN_A_RECOUNT = 10_000


def count_values(searcher: tantivy.Searcher, query: Query) -> dict[Count, dict[str, int]]:
    words = query.words if isinstance(query.words, AllOf) else AllOf((query.words,))

    def ask(counts: list[Count], *narrower: Condition) -> list[dict[str, Any]]:
        # What only adds to a score would still cost time.
        matching = translate(
            AllOf((*words.parts, query.filter, *narrower), words.without), searcher
        )
        asked = {str(number): _aggregation(count) for number, count in enumerate(counts)}
        answers = searcher.aggregate(matching or tantivy.Query.empty_query(), asked)
        return [answers[name] for name in asked]

    answers = dict(zip(query.counts, ask(list(query.counts)), strict=True))
    counted = {count: _totals(answer) for count, answer in answers.items()}
    # Each segment reports only its own most frequent values, so totals can be too low.
    if unsure := [
        each for each, answer in answers.items() if answer["doc_count_error_upper_bound"]
    ]:
        holders = (Values(each.field, (value,)) for each in unsure for value in counted[each])
        again = [each._replace(limit=_VALUES_IN_A_RECOUNT) for each in unsure]
        for count, exact in zip(
            unsure, map(_totals, ask(again, AnyOf(tuple(holders)))), strict=True
        ):
            counted[count] = {value: exact.get(value, was) for value, was in counted[count].items()}
    return counted


def _aggregation(count: Count) -> dict[str, Any]:
    terms = {"field": count.field, "size": count.limit}
    if count.prefix:
        escaped = re.sub(r"\W", lambda sign: f"\\x{{{ord(sign[0]):x}}}", count.prefix)
        terms["include"] = f"{escaped}(?s:.*)"
    return {"terms": terms}


def _totals(answer: dict[str, Any]) -> dict[str, int]:
    return {bucket["key"]: bucket["doc_count"] for bucket in answer["buckets"]}
