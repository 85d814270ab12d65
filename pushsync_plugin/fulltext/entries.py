"""A record as an engine indexes it: flat fields of three kinds, whose meaning it need not know."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any

import orjson
from xxhash import xxh3_128_hexdigest

from pushsync_plugin.formats.json import as_document
from pushsync_plugin.fulltext.analysis import language_code, terms_of
from pushsync_plugin.records import MOST_AUDIENCES, PUBLIC, Record

LAYOUT = 1
"""Rises when entries change, so that an index of older ones is rebuilt."""

TEXT_FIELDS = ("title", "person", "affiliation", "location", "keyword", "file", "text")
"""Each is one string of terms. Split it at spaces and nowhere else, and keep positions."""

FACETS = ("type", "people", "affiliation", "keywords", "location", "year")
COUNTED_FIELDS = (*(f"facet_{name}" for name in FACETS), "facet_extra", "language")
AUDIENCE_FIELDS = tuple(f"audience_{number}" for number in range(MOST_AUDIENCES))
VALUE_FIELDS = ("key", "containers", "restricted_by", *AUDIENCE_FIELDS, *COUNTED_FIELDS)
"""Each is a list of strings that match whole. Only COUNTED_FIELDS are ever counted."""

DATE_FIELD = "date"
"""One integer of 64 bits, which every entry has."""
NO_DATE = -(2**40)

SEARCHED_EXTRA = "words"
"""The host's own field that is searched as text, though never shown. Its others are facets."""
LONGEST_VALUE = 200


def render_document(record: Record, omit: Collection[str]) -> bytes:
    """The payload of an agent that searches: the record as JSON, with what a search filters by."""
    document = as_document(record)
    if record.within and "path" not in omit:
        document["within"] = record.within
    if "readers" in omit:
        document["audiences"] = [PUBLIC if record.public else ()]
    for name in omit:
        del document[name]
    return orjson.dumps(document)


def entry_of(document: Mapping[str, Any], site_language: str) -> dict[str, Any]:
    """The fields to index for a parsed payload. Those that would be empty are left out."""
    get = document.get
    language = language_code(get("language") or site_language)
    people, keywords, file = get("people") or (), get("keywords") or (), get("file")
    names = [person["name"] for person in people]
    affiliations = [person["affiliation"] for person in people if person["affiliation"]]
    locations = [get("location")] if get("location") else []
    extra = dict(get("extra") or ())
    words = str(extra.pop(SEARCHED_EXTRA, None) or "")
    texts = {
        "title": [get("title") or ""],
        "person": names,
        "affiliation": affiliations,
        "location": locations,
        "keyword": keywords,
        "file": [file["name"]] if file else (),
        "text": [text for text in (get("description"), get("text"), words) if text],
    }
    entry: dict[str, Any] = {name: terms_of(each, language) for name, each in texts.items() if each}

    date = get("start") or get("modified")
    facets = {
        "facet_type": [document["type"]],
        "facet_people": names,
        "facet_affiliation": affiliations,
        "facet_keywords": keywords,
        "facet_location": locations,
        "facet_year": [date[:4]] if date else (),
        "facet_extra": list(_extra_values(extra)),
    }
    entry |= {name: _facet_values(values) for name, values in facets.items() if values}

    audiences = get("audiences") or [get("readers") or ()]
    containers = get("within") or [ancestor["key"] for ancestor in get("path") or ()]
    entry |= zip(AUDIENCE_FIELDS, map(identifiers, audiences), strict=False)
    entry["restricted_by"] = list(AUDIENCE_FIELDS[1 : len(audiences)])
    entry["key"] = identifiers([document["key"]])
    entry["containers"] = identifiers(containers)
    entry["language"] = [language]
    entry[DATE_FIELD] = int(datetime.fromisoformat(date).timestamp()) if date else NO_DATE
    return {name: value for name, value in entry.items() if value or name == DATE_FIELD}


def identifiers(names: Iterable[str]) -> list[str]:
    """Keys or grants as they are indexed. Engines drop or refuse terms that are very long."""
    return [
        name
        if len(name) <= LONGEST_VALUE and name.isprintable()
        else xxh3_128_hexdigest(name.encode(errors="surrogatepass"))
        for name in names
    ]


def _facet_values(values: Iterable[str]) -> list[str]:
    return list({value[:LONGEST_VALUE] for value in values if value})


def _extra_values(extra: Mapping[str, Any]) -> Iterator[str]:
    for name, values in extra.items():
        for value in values if isinstance(values, list) else (values,):
            if isinstance(value, str | int) and 0 < len(str(value)) < LONGEST_VALUE - len(name):
                yield f"{name}={value}"
