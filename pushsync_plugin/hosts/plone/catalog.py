"""Where content is, by the catalog's own tables, which answer without waking any of it."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from pushsync_plugin.records import Page

_AFTER_SLASH = chr(ord("/") + 1)


class Catalog:
    """Maps between keys and paths. A path is relative to the site, such as "/news/launch"."""

    def __init__(self, site: Any) -> None:
        tables = site.portal_catalog._catalog
        uids = tables.indexes["UID"]
        self._site_path = "/".join(site.getPhysicalPath())
        self._row_by_path, self._path_by_row = tables.uids, tables.paths
        self._row_by_key, self._key_by_row = uids._index, uids._unindex

    def path_of(self, key: str) -> str | None:
        row = self._row_by_key.get(key)
        path = "" if row is None else self._path_by_row.get(row, "")
        inside = path.startswith(f"{self._site_path}/") and _is_content(path)
        return path.removeprefix(self._site_path) if inside else None

    def key_at(self, path: str) -> str | None:
        row = self._row_by_path.get(self._site_path + path)
        return None if row is None or not path else self._key_by_row.get(row)

    def walk(self, root: str | None, cursor: str | None, limit: int) -> Page:
        """The cursor is relative to the root, so that it holds when the root is moved."""
        top = "" if root is None else self.path_of(root)
        if top is None:
            return Page([], None)
        found = list(islice(self._at_and_beneath(top, cursor), limit))
        return Page([key for _, key in found], found[-1][0] if len(found) == limit else None)

    def count(self, root: str | None) -> int:
        top = "" if root is None else self.path_of(root)
        return 0 if top is None else bool(top) + len(self._rows_beneath(top, ""))

    def _at_and_beneath(self, top: str, cursor: str | None) -> Iterator[tuple[str, str]]:
        if cursor is None and (key := self.key_at(top)):
            yield "", key
        for path, row in self._rows_beneath(top, cursor or ""):
            if _is_content(path) and (key := self._key_by_row.get(row)):
                yield path.removeprefix(self._site_path + top), key

    def _rows_beneath(self, top: str, after: str) -> Any:
        prefix = self._site_path + top
        first, last = prefix + (after or "/"), prefix + _AFTER_SLASH
        return self._row_by_path.items(first, last, excludemin=True, excludemax=True)


def _is_content(path: str) -> bool:
    # Comments are catalogued too, beneath "++conversation++default".
    return "/++" not in path
