"""Turns an engine's matches into hits."""

from collections.abc import Container, Mapping
from datetime import datetime
from functools import cache, partial
from typing import Any

from pushsync_plugin.fulltext.analysis import language_code
from pushsync_plugin.fulltext.query import Condition, Match
from pushsync_plugin.fulltext.results import Hit, Part
from pushsync_plugin.fulltext.snippets import Highlighter, marked, passage
from pushsync_plugin.records import Ancestor, Person


class Shaper:
    def __init__(self, words: Condition, site_language: str, hidden: Container[str]) -> None:
        """`hidden` has the ancestors that the visitor may not read."""
        self._highlighter = cache(partial(Highlighter, words))
        self._site_language, self._hidden = site_language, hidden

    def hit(self, match: Match) -> Hit:
        document = match.document or {}
        get = document.get
        title, path = get("title") or "", get("path") or ()
        language = language_code(get("language") or self._site_language)
        snippet_field, snippet = _snippet(document, self._highlighter("text", language))
        return Hit(
            key=match.key,
            type=document["type"],
            title=title,
            url=get("url") or "",
            title_parts=marked(title, self._highlighter("title", language).marks(title)),
            snippet=snippet,
            snippet_field=snippet_field,
            path=tuple(Ancestor(**each) for each in path if each["key"] not in self._hidden),
            description=get("description") or "",
            start=_time(get("start")),
            end=_time(get("end")),
            modified=_time(get("modified")),
            location=get("location") or "",
            people=tuple(Person(**each) for each in get("people") or ()),
            keywords=tuple(get("keywords") or ()),
            file_name=document["file"]["name"] if get("file") else "",
            extra=get("extra") or {},
        )


def _snippet(document: Mapping[str, Any], highlighter: Highlighter) -> tuple[str, tuple[Part, ...]]:
    fields = [field for field in ("description", "text") if document.get(field)]
    for field in fields:
        if marks := highlighter.marks(document[field]):
            return field, passage(document[field], marks)
    return (fields[0], passage(document[fields[0]], [])) if fields else ("description", ())


def _time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None
