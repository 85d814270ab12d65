"""Each chain's results, kept beside the records. Only the chain's own job writes them."""

import time
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

import orjson
from BTrees.OOBTree import OOBTree

from pushsync_plugin.cycle.intake.requests import Recheck
from pushsync_plugin.processing.results import Marks, Result, as_edited, valid_values, with_values
from pushsync_plugin.records import Failure, Record
from pushsync_plugin.storage.lanes import Chunk

if TYPE_CHECKING:
    from pushsync_plugin.storage.store import Store

_PREFIX = "results:"
_AFTER_PREFIX = "results;"
_LARGEST_INLINE = 400


class Kept(NamedTuple):
    digest: str | None = None
    """Of the whole chain's input. None if a processor failed."""
    results: tuple[Result, ...] = ()
    marks: Marks = MappingProxyType({})


class Shelf:
    """One chain's results by key. Only plain values are pickled."""

    def __init__(self, tree: Any) -> None:
        self.tree = tree

    def get(self, key: str) -> Kept:
        if (entry := self.tree.get(key)) is None:
            return Kept()
        digest, packed, marks = entry
        if isinstance(chunk := packed, Chunk):
            packed = chunk.value
            chunk._p_deactivate()  # The cache counts objects, not their size.
        return Kept(digest, tuple(map(Result.from_json, orjson.loads(packed))), marks)

    def marks(self, key: str) -> Marks:
        return entry[2] if (entry := self.tree.get(key)) else {}

    def put(self, key: str, kept: Kept) -> None:
        packed = orjson.dumps([tuple(result) for result in kept.results])
        stored = Chunk(packed) if len(packed) > _LARGEST_INLINE else packed
        self.tree[key] = (kept.digest, stored, dict(kept.marks))

    def set_marks(self, key: str, marks: Marks) -> None:
        if (entry := self.tree.get(key)) and entry[2] != marks:
            self.tree[key] = (*entry[:2], dict(marks))

    def discard(self, key: str) -> None:
        self.tree.pop(key, None)


def shelves(store: "Store") -> dict[str, Shelf]:
    """By the id of the chain's agent."""
    found = store.annexes.items(_PREFIX, _AFTER_PREFIX)
    return {name.removeprefix(_PREFIX): Shelf(tree) for name, tree in found}


def shelf_of(store: "Store", agent_id: str, *, create: bool = False) -> Shelf:
    if (tree := store.annexes.get(_PREFIX + agent_id)) is None:
        tree = OOBTree()
        if create:
            store.annexes[_PREFIX + agent_id] = tree
    return Shelf(tree)


def drop_shelf(store: "Store", agent_id: str) -> None:
    """The chain was removed, so the other agents must send their records without its results."""
    if store.annexes.pop(_PREFIX + agent_id, None) is not None:
        for agent in store.agents.values():
            Recheck().post(store, agent, time.time())


def completed(
    records: Mapping[str, Record | Failure], marking: Iterable[Shelf], filling: Iterable[Shelf]
) -> dict[str, Record | Failure]:
    """The records less what `marking` wrote back, and with what of `filling` still holds.

    A result is checked against the reader's own view, so a field that is hidden from a principal
    yields nothing for it.
    """
    done = dict(records)
    for key, record in records.items():
        if isinstance(record, Record):
            for shelf in marking:
                record = as_edited(record, shelf.marks(key))
            values: dict[str, Any] = {}
            for shelf in filling:
                values = valid_values(record, shelf.get(key).results) | values
            done[key] = with_values(record, values)
    return done
