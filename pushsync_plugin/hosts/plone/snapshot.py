"""A Plone site at one moment."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

from Acquisition import aq_base
from transaction.interfaces import TransientError
from ZODB.broken import Broken
from ZODB.POSException import StorageError

from pushsync_plugin.errors import RecordError, describe
from pushsync_plugin.host import Snapshot
from pushsync_plugin.hosts.plone.catalog import Catalog
from pushsync_plugin.hosts.plone.content import RecordReader
from pushsync_plugin.hosts.plone.principals import Directory, DirectoryDown
from pushsync_plugin.hosts.plone.rights import Rights
from pushsync_plugin.hosts.plone.sites import inside, key_of, public_url
from pushsync_plugin.records import Ancestor, Facts, Failure, Page, Record

_Answer = TypeVar("_Answer")


class PloneSnapshot(Snapshot):
    """`site` has a connection and a request of its own."""

    def __init__(self, site: Any, now: float) -> None:
        self._site = site
        self._now = now
        self._catalog = Catalog(site)
        self._directory = Directory(site)
        self._objects: dict[str, Any] = {"": site}
        self._borrowed: list[Any] = []
        self._viewer = cache(self._new_viewer)

    def standing(self, principal: str) -> str | None:
        with inside(self._site):
            return self._directory.standing(principal)

    def inspect(self, keys: Sequence[str], principal: str) -> dict[str, Facts | Failure]:
        return self._each(keys, principal, _Viewer.facts)

    def load(self, keys: Sequence[str], principal: str) -> dict[str, Record | Failure]:
        return self._each(keys, principal, _Viewer.record)

    def walk(self, root: str | None, cursor: Any, limit: int) -> Page:
        return self._catalog.walk(root, cursor, limit)

    def count(self, root: str | None) -> int:
        return self._catalog.count(root)

    def principals(self, query: str, limit: int) -> list[tuple[str, str]]:
        with inside(self._site):
            return self._directory.search(query, limit)

    def record_types(self) -> Sequence[str]:
        return list(self._site.portal_types.objectIds())

    def key_for_url(self, url: str) -> str | None:
        path = unquote(urlsplit(url).path).rstrip("/")
        for prefix in (
            urlsplit(public_url(self._site)).path,
            "/".join(self._site.getPhysicalPath()),
        ):
            page = path.removeprefix(prefix)
            for place in (page, page.removesuffix("/view")):
                if key := self._catalog.key_at(place):
                    return key
        return None

    def put_back(self) -> None:
        """Editors use this connection next, so leave its cache as it was found."""
        for obj in self._borrowed:
            obj._p_deactivate()

    def _each(
        self, keys: Sequence[str], principal: str, ask: Callable[["_Viewer", str], _Answer]
    ) -> dict[str, _Answer | Failure]:
        answers: dict[str, _Answer | Failure] = {}
        with inside(self._site):
            viewer = self._viewer(principal)
        with inside(self._site, viewer.rights.user):
            for key in keys:
                if (path := self._catalog.path_of(key)) is None:
                    continue
                try:
                    if key_of(self._object(path)) == key:
                        answers[key] = ask(viewer, path)
                except Exception as error:
                    if _is_outage(error):
                        raise
                    answers[key] = Failure(f"{path}: {describe(error)}")
        return answers

    def _new_viewer(self, principal: str) -> "_Viewer":
        rights = Rights(self._site, self._directory, principal, self._now)
        return _Viewer(self._object, rights, RecordReader(self._site, rights, self._borrow))

    def _object(self, path: str) -> Any:
        """Traversal would acquire an object of the same name from above, so this does not."""
        if path not in self._objects:
            above, _, name = path.rpartition("/")
            parent = self._object(above)
            holds = hasattr(type(aq_base(parent)), "hasObject") and parent.hasObject(name)
            obj = parent._getOb(name) if holds else None
            kind = type(aq_base(obj))
            if issubclass(kind, Broken):
                raise RecordError(f"The class {kind.__module__}.{kind.__name__} is not installed.")
            self._borrow(obj)
            self._objects[path] = obj
        return self._objects[path]

    def _borrow(self, obj: Any) -> None:
        if getattr(obj, "_p_changed", False) is None:
            self._borrowed.append(aq_base(obj))


@dataclass(frozen=True)
class _Lineage:
    """What lies above the children of one container."""

    keys: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()
    shown: tuple[Ancestor, ...] = ()
    changes_at: float | None = None


class _Viewer:
    """One principal's answers, by path. What siblings share is worked out once."""

    def __init__(self, find: Callable[[str], Any], rights: Rights, reader: RecordReader) -> None:
        self.rights = rights
        self._find = find
        self._reader = reader
        self._facts: dict[str, Facts] = {}
        self._lineages = {"": _Lineage()}

    def facts(self, path: str) -> Facts:
        if path not in self._facts:
            obj, above = self._find(path), self._lineage(_parent(path))
            access = self.rights.access(obj)
            self._facts[path] = Facts(
                type=obj.portal_type,
                ancestors=above.keys,
                readable=access.readable,
                readers=self.rights.readers(obj, access.active),
                hidden=above.hidden,
                changes_at=_sooner(above.changes_at, access.changes_at),
            )
        return self._facts[path]

    def record(self, path: str) -> Record:
        shown, readers = self._lineage(_parent(path)).shown, self.facts(path).readers
        return self._reader.record(self._find(path), path, shown, readers)

    def _lineage(self, path: str) -> _Lineage:
        if path not in self._lineages:
            obj, lineage = self._find(path), self._lineage(_parent(path))
            if key := key_of(obj):
                shown, changes_at = self._as_ancestor(key, obj)
                lineage = _Lineage(
                    keys=(*lineage.keys, key),
                    hidden=lineage.hidden if shown else (*lineage.hidden, key),
                    shown=(*lineage.shown, shown) if shown else lineage.shown,
                    changes_at=_sooner(lineage.changes_at, changes_at),
                )
            self._lineages[path] = lineage
        return self._lineages[path]

    def _as_ancestor(self, key: str, obj: Any) -> tuple[Ancestor | None, float | None]:
        try:
            access = self.rights.access(obj)
            return self._reader.ancestor(key, obj) if access.readable else None, access.changes_at
        except Exception as error:
            if _is_outage(error):
                raise
            return None, None  # Its own record fails, and those beneath it only leave it out.


def _parent(path: str) -> str:
    return path.rpartition("/")[0]


def _sooner(*times: float | None) -> float | None:
    return min(filter(None, times), default=None)


def _is_outage(error: Exception) -> bool:
    # RelStorage lets its driver's errors through, and each driver has its own classes of them.
    from_driver = any(
        kind.__name__ in ("OperationalError", "InterfaceError") for kind in type(error).__mro__
    )
    outages = (DirectoryDown, TransientError, StorageError, ConnectionError, TimeoutError)
    return from_driver or isinstance(error, outages)
