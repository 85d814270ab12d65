"""Keys are `KIND:ID`, with the id that Indico shows in its addresses."""

import re
from collections import defaultdict
from collections.abc import Iterable
from urllib.parse import urlsplit

RECORD_KINDS = ("event", "contribution", "subcontribution", "attachment", "note")

_KEY = re.compile(r"([a-z_]+):(0|[1-9][0-9]{0,9})")
_LARGEST_ID = 2**31 - 1
_PAGES = {
    "attachment": re.compile(r"/(?:event|category)/\d+/(?:.+/)?attachments/\d+/(\d+)/"),
    "note": re.compile(r"/note/(\d+)"),
    "subcontribution": re.compile(r"/event/\d+/.*\bsubcontributions/(\d+)"),
    "contribution": re.compile(r"/event/\d+/.*\bcontributions/(\d+)"),
    "session": re.compile(r"/event/\d+/.*\bsessions/(\d+)"),
    "event": re.compile(r"/event/(\d+)"),
    "category": re.compile(r"/category/(\d+)"),
}


def split_key(key: str) -> tuple[str, int]:
    """The kind and the id. The kind is empty for text that can name no row."""
    match = _KEY.fullmatch(key)
    return (match[1], number) if match and (number := int(match[2])) <= _LARGEST_ID else ("", 0)


def ids_by_kind(keys: Iterable[str]) -> defaultdict[str, set[int]]:
    ids = defaultdict(set)
    for kind, number in map(split_key, keys):
        ids[kind].add(number)
    return ids


def key_in_url(url: str) -> str | None:
    path = urlsplit(url).path
    found = (f"{kind}:{match[1]}" for kind, page in _PAGES.items() if (match := page.search(path)))
    return next(found, None)
