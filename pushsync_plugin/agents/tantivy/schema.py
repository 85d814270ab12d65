"""Entries and conditions in Tantivy's terms."""

from base64 import b64encode
from collections.abc import Iterable
from functools import cache

import orjson
from tantivy import FieldType, Occur, Query, Schema, SchemaBuilder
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


@cache
def schema() -> Schema:
    builder = SchemaBuilder()
    for name in entries.TEXT_FIELDS:
        builder.add_text_field(name, tokenizer_name="whitespace")
    for name in entries.VALUE_FIELDS:
        counted = name in entries.COUNTED_FIELDS
        builder.add_text_field(name, fast=counted, tokenizer_name="raw", index_option="basic")
    builder.add_integer_field(entries.DATE_FIELD, fast=True)
    builder.add_unsigned_field(KEY_NUMBER, fast=True)
    builder.add_bytes_field(PAYLOAD, stored=True)
    return builder.build()


def as_tantivy_json(payload: bytes, language: str) -> str:
    document = orjson.loads(payload)
    entry = entries.entry_of(document, language)
    entry[KEY_NUMBER] = xxh3_64_intdigest(document["key"].encode())
    entry[PAYLOAD] = b64encode(payload).decode()
    return orjson.dumps(entry).decode()


def translate(condition: Condition) -> Query:
    match condition:
        case Terms(field, (term,), weight):
            return Query.boost_query(Query.term_query(schema(), field, term, "freq"), weight)
        case Terms(field, terms, weight):
            return Query.boost_query(Query.phrase_query(schema(), field, list(terms)), weight)
        case Prefix(field, start, weight):
            starting = Query.fuzzy_term_query(schema(), field, start, distance=0, prefix=True)
            return Query.const_score_query(starting, weight)
        case Slip(field, word, weight):
            return Query.const_score_query(Query.fuzzy_term_query(schema(), field, word), weight)
        case Values(field, (value,)):
            return unscored(Query.term_query(schema(), field, value, "basic"))
        case Values(field, values):
            return unscored(Query.term_set_query(schema(), field, values))
        case Dates(first, beyond):
            bounds = (FieldType.Integer, first, beyond, True, False)
            return unscored(Query.range_query(schema(), entries.DATE_FIELD, *bounds))
        case AnyOf(parts):
            return Query.boolean_query(_clauses(Occur.Should, parts))
        case AllOf(parts, without, preferred):
            needed = _clauses(Occur.Must, parts) or [(Occur.Must, Query.all_query())]
            others = _clauses(Occur.MustNot, without) + _clauses(Occur.Should, preferred)
            return Query.boolean_query(needed + others)


def unscored(query: Query) -> Query:
    return Query.const_score_query(query, 0.0)


def _clauses(occur: Occur, conditions: Iterable[Condition]) -> list[tuple[Occur, Query]]:
    return [(occur, translate(condition)) for condition in conditions]
