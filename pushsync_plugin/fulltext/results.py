"""What a search gives. All text in it is plain text, which a page must escape."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from pushsync_plugin.records import Ancestor, Person


class Part(NamedTuple):
    """A stretch of a title or snippet, which is `marked` if the search matched it."""

    text: str
    marked: bool = False


class FacetValue(NamedTuple):
    value: str
    total: int


@dataclass(frozen=True, kw_only=True)
class Hit:
    key: str
    type: str
    title: str
    url: str
    title_parts: tuple[Part, ...]
    snippet: tuple[Part, ...]
    """The best passage of the description or text, or else its beginning."""
    snippet_field: str
    """Where the snippet is from: "description" or "text"."""
    path: tuple[Ancestor, ...]
    """The breadcrumbs that the visitor may see, from the top down."""
    description: str
    start: datetime | None
    end: datetime | None
    modified: datetime | None
    location: str
    people: tuple[Person, ...]
    keywords: tuple[str, ...]
    file_name: str
    extra: Mapping[str, Any]

    def as_json(self) -> dict[str, Any]:
        times = {"start": self.start, "end": self.end, "modified": self.modified}
        return {
            **asdict(self),
            **{name: time and time.isoformat() for name, time in times.items()},
            "title_parts": [part._asdict() for part in self.title_parts],
            "snippet": [part._asdict() for part in self.snippet],
        }


@dataclass(frozen=True, kw_only=True)
class Results:
    total: int = 0
    hits: tuple[Hit, ...] = ()
    facets: Mapping[str, tuple[FacetValue, ...]] = field(default_factory=dict)
    """The most frequent values of each facet that has any."""
    page: int = 1
    pages: int = 0
    """How many pages can be asked for."""
    widened: bool = False
    """Few records had the very words, so unfinished words and slips count too."""
    fallback: str | None = None
    """Why the site was read instead of the index. It is for administrators, not for visitors."""
    partial: bool = False
    """There may be more: the site was too large to read in time, or to check every hit."""

    def as_json(self) -> dict[str, Any]:
        return {
            "total": self.total,
            "hits": [hit.as_json() for hit in self.hits],
            "facets": {
                name: [{"value": value, "count": total} for value, total in values]
                for name, values in self.facets.items()
            },
            "page": self.page,
            "pages": self.pages,
            "widened": self.widened,
            "partial": self.partial,
        }
