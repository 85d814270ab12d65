"""Rules that select records by event, type, MIME type and size: "added image/* >5MB"."""

import re
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase

from pushsync_plugin.changes import EVENTS
from pushsync_plugin.errors import UsageError
from pushsync_plugin.parsing.quantities import parse_bytes
from pushsync_plugin.records import Record

_TERM = re.compile(
    r"""(?P<bound>>=|<=|>|<|\bover\b|\bunder\b)\s*
        (?P<size>\d+(?:[.,]\d+)*(?:\s*(?:[kmg]i?b?|bytes?|b)\b|[^\s,]*)|[^\s,]*)
      | type\s*[:=]\s*(?:"(?P<quoted>[^"]+)"|(?P<type>[^\s,"]+))
      | (?P<word>[^\s,]+)""",
    re.VERBOSE | re.IGNORECASE,
)
_MIME_PATTERN = re.compile(r"[\w.+*-]+/[\w.+*-]+")
_MIME_FAMILIES = ("application", "audio", "font", "image", "message", "model", "text", "video")


@dataclass(frozen=True, slots=True)
class Rule:
    """Terms of one kind are alternatives. Terms of different kinds must all hold."""

    events: frozenset[str] = frozenset(EVENTS)
    types: frozenset[str] = frozenset()
    mime_types: tuple[str, ...] = ()
    smallest: int | None = None
    largest: int | None = None

    @property
    def follows_every_change(self) -> bool:
        return self.events == frozenset(EVENTS)

    def admits_type(self, record_type: str) -> bool:
        return not self.types or record_type.lower() in self.types

    def admits(self, record: Record) -> bool:
        if not self.admits_type(record.type):
            return False
        if not self.mime_types and self.smallest is None and self.largest is None:
            return True
        if (file := record.file) is None:
            return False
        mime_type = file.mime_type.partition(";")[0].strip().lower()
        return (
            any(fnmatchcase(mime_type, pattern) for pattern in self.mime_types or ("*",))
            and (self.smallest is None or file.size >= self.smallest)
            and (self.largest is None or file.size <= self.largest)
        )


def parse_rule(text: str) -> Rule:
    events, types, mime_types = set(), set(), []
    smallest = largest = None
    for term in _TERM.finditer(text.lower()):
        if bound := term["bound"]:
            size, strict = parse_bytes(term["size"]), not bound.endswith("=")
            if bound in (">", ">=", "over"):
                smallest = size + strict
            else:
                largest = size - strict
        elif record_type := term["quoted"] or term["type"]:
            types.add(record_type)
        elif term["word"] in EVENTS:
            events.add(term["word"])
        elif _MIME_PATTERN.fullmatch(term["word"]):
            mime_types.append(_checked_mime_type(term["word"], text))
        else:
            raise UsageError(_explain(term["word"], text))
    if smallest is not None and largest is not None and smallest > largest:
        raise UsageError(f'No size fits the rule "{text}".')
    return Rule(frozenset(events or EVENTS), frozenset(types), tuple(mime_types), smallest, largest)


def _checked_mime_type(pattern: str, rule: str) -> str:
    family, _, rest = pattern.partition("/")
    if "*" in family or family in _MIME_FAMILIES:
        return pattern
    if close := get_close_matches(family, _MIME_FAMILIES, n=1, cutoff=0.75):
        raise UsageError(f'No file fits the rule "{rule}". Did you mean "{close[0]}/{rest}"?')
    return pattern


def _explain(word: str, rule: str) -> str:
    if close := get_close_matches(word, EVENTS, n=1):
        return f'"{word}" in the rule "{rule}" is no event. Did you mean "{close[0]}"?'
    return (
        f'Cannot read "{word}" in the rule "{rule}". A rule is made of events (added, changed, '
        f"removed), types (type:{word}), MIME types (image/*) and sizes (>5MB)."
    )
