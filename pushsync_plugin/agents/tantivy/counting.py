"""Counts the values of facets among all that match."""

import re
from collections.abc import Sequence
from typing import Any

from tantivy import Query, Searcher

from pushsync_plugin.agents.tantivy.schema import schema
from pushsync_plugin.fulltext.query import Count

_VALUES_IN_A_RECOUNT = 10_000


def count_values(
    searcher: Searcher, query: Query, counts: Sequence[Count]
) -> dict[Count, dict[str, int]]:
    asked = {str(number): _aggregation(count) for number, count in enumerate(counts)}
    answers, counted = searcher.aggregate(query, asked), {}
    for name, count in zip(asked, counts, strict=True):
        counted[count] = _totals(answers[name])
        # Each segment reports only its own most frequent values, so totals can be too low.
        if answers[name]["doc_count_error_upper_bound"]:
            counted[count] = _recount(searcher, query, count, counted[count])
    return counted


def _recount(
    searcher: Searcher, query: Query, count: Count, totals: dict[str, int]
) -> dict[str, int]:
    holders = query.and_must_match(Query.term_set_query(schema(), count.field, list(totals)))
    asked = {"all": _aggregation(count._replace(limit=_VALUES_IN_A_RECOUNT))}
    exact = _totals(searcher.aggregate(holders, asked)["all"])
    return {value: exact.get(value, total) for value, total in totals.items()}


def _aggregation(count: Count) -> dict[str, Any]:
    terms = {"field": count.field, "size": count.limit}
    if count.prefix:
        escaped = re.sub(r"\W", lambda sign: f"\\x{{{ord(sign[0]):x}}}", count.prefix)
        terms["include"] = f"{escaped}(?s:.*)"
    return {"terms": terms}


def _totals(answer: dict[str, Any]) -> dict[str, int]:
    return {bucket["key"]: bucket["doc_count"] for bucket in answer["buckets"]}
