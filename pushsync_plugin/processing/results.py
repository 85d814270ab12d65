"""What processors made of a record, and which of it holds for the record as it is now."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import orjson
from xxhash import xxh3_128_hexdigest

from pushsync_plugin.records import Record

FILLABLE = ("description", "text", "location", "language", "keywords")
READABLE = (*FILLABLE, "title", "start", "end", "people", "file")
EXTRA = "extra."
"""Besides those fields, a processor may read and fill `extra.NAME`."""

Values = Mapping[str, Any]
Marks = Mapping[str, tuple[str, ...]]
"""By field, the marks of what was written back. Any other value in the host is an editor's."""


class Result(NamedTuple):
    """What one processor gave. It holds only while the fields that it read have this digest."""

    processor: str
    reads: tuple[str, ...]
    digest: str
    values: Values

    @classmethod
    def from_json(cls, fields: list[Any]) -> "Result":
        processor, reads, digest, values = fields
        return cls(processor, tuple(reads), digest, values)


def value_of(record: Record, field: str) -> Any:
    if field.startswith(EXTRA):
        return record.extra.get(field.removeprefix(EXTRA))
    return getattr(record, field)


def is_empty(value: Any) -> bool:
    return not value.strip() if isinstance(value, str) else value in (None, (), [])


def blank(field: str) -> Any:
    return value_of(_BLANK, field)


def digest_of(record: Record, fields: Iterable[str]) -> str:
    file = record.file
    described = file and (file.name, file.mime_type, file.size, file.digest)
    values = [
        (field, described if field == "file" else value_of(record, field)) for field in fields
    ]
    return xxh3_128_hexdigest(orjson.dumps([record.type, values], option=orjson.OPT_SORT_KEYS))


def mark_of(value: Any) -> str:
    # A form that is saved untouched still changes line ends.
    return xxh3_128_hexdigest(repr(value.split() if isinstance(value, str) else value).encode())


def with_values(record: Record, values: Values) -> Record:
    if not values:
        return record
    changes: dict[str, Any] = {}
    for field, value in values.items():
        if field.startswith(EXTRA):
            extra = changes.get("extra", record.extra)
            changes["extra"] = {**extra, field.removeprefix(EXTRA): value}
        else:
            changes[field] = tuple(value) if isinstance(value, list) else value
    return replace(record, **changes)


def as_edited(record: Record, marks: Marks) -> Record:
    """The record without what was written back, as its editors left it."""
    ours = (field for field, known in marks.items() if mark_of(value_of(record, field)) in known)
    return with_values(record, {field: blank(field) for field in ours})


def valid_values(edited: Record, results: Iterable[Result]) -> dict[str, Any]:
    """What one chain's results fill in: only what is up to date, and no editor's field."""
    values: dict[str, Any] = {}
    for result in results:
        if result.values and result.digest == digest_of(with_values(edited, values), result.reads):
            values |= {f: v for f, v in result.values.items() if is_empty(value_of(edited, f))}
    return values


_BLANK = Record("", "")
