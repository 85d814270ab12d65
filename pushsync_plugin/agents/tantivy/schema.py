"""Entries and conditions in Tantivy's terms."""

from collections.abc import Iterable
from functools import cache

import orjson
from tantivy import Document, FieldType, Occur, Query, Schema, SchemaBuilder, Searcher
from xxhash import xxh3_64_intdigest

from pushsync_plugin.fulltext import entries
from pushsync_plugin.fulltext.query import (
    AllOf,
    AnyOf,
    Condition,
    Dates,
    Prefix,
    Slip,
    Terms,
    Values,
)

PAYLOAD = "payload"
KEY_NUMBER = "key_number"
"""A hash of the key. Only numbers can be read for many hits without unpacking their payloads."""
AGGREGATED_FIELDS = frozenset(entries.COUNTED_FIELDS) - {entries.EXTRA_FACETS}
"""The host's own facets share one field with all its ids, which an aggregation would go through."""


@cache
def schema() -> Schema:
    builder = SchemaBuilder()
    for name in entries.TEXT_FIELDS:
        builder.add_text_field(name, tokenizer_name="whitespace")
    for name in entries.VALUE_FIELDS:
        fast = name in AGGREGATED_FIELDS
        builder.add_text_field(name, fast=fast, tokenizer_name="raw", index_option="basic")
    builder.add_integer_field(entries.DATE_FIELD, fast=True)
    builder.add_unsigned_field(KEY_NUMBER, fast=True)
    builder.add_bytes_field(PAYLOAD, stored=True)
    return builder.build()


def as_tantivy_document(payload: bytes, language: str) -> Document:
    document = orjson.loads(payload)
    entry = entries.entry_of(document, language)
    entry[KEY_NUMBER] = xxh3_64_intdigest(document["key"].encode())
    entry[PAYLOAD] = payload
    return Document.from_dict(entry, schema())


def translate(condition: Condition, searcher: Searcher) -> Query | None:
    """None if nothing can match. Most terms are in no record, and each would cost every pass."""
    match condition:
        case Terms(field, terms, weight):
            if not all(searcher.doc_freq(field, term) for term in terms):
                return None
            if len(terms) == 1:
                return Query.boost_query(
                    Query.term_query(schema(), field, terms[0], "freq"), weight
                )
            return Query.boost_query(Query.phrase_query(schema(), field, list(terms)), weight)
        case Prefix(field, start, weight):
            starting = Query.fuzzy_term_query(schema(), field, start, distance=0, prefix=True)
            return Query.const_score_query(starting, weight)
        case Slip(field, word, weight):
            return Query.const_score_query(Query.fuzzy_term_query(schema(), field, word), weight)
        case Values(field, (value,)):
            held = searcher.doc_freq(field, value)
            return unscored(Query.term_query(schema(), field, value, "basic")) if held else None
        case Values(field, values):
            return unscored(Query.term_set_query(schema(), field, values))
        case Dates(first, beyond):
            bounds = (FieldType.Integer, first, beyond, True, False)
            return unscored(Query.range_query(schema(), entries.DATE_FIELD, *bounds))
        case AnyOf(parts):
            ways = _clauses(Occur.Should, parts, searcher)
            return Query.boolean_query(ways) if ways else None
        case AllOf(parts, without, preferred):
            if len(needed := _clauses(Occur.Must, parts, searcher)) < len(parts):
                return None
            return Query.boolean_query(
                (needed or [(Occur.Must, Query.all_query())])
                + _clauses(Occur.MustNot, without, searcher)
                + _clauses(Occur.Should, preferred, searcher)
            )


def unscored(query: Query) -> Query:
    return Query.const_score_query(query, 0.0)


def _clauses(
    occur: Occur, conditions: Iterable[Condition], searcher: Searcher
) -> list[tuple[Occur, Query]]:
    translated = (translate(condition, searcher) for condition in conditions)
    return [(occur, query) for query in translated if query is not None]
