"""Notes on their way to the dataset stage: packed for storage, then grouped on disk."""

import heapq
import sqlite3
import zlib
from collections.abc import Collection, Iterable, Iterator
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

import orjson

from pushsync_plugin.quality.base import Note

LARGEST_IN_MEMORY = 1_000

_SELECT = "SELECT grp, value, extra, key FROM notes {} ORDER BY grp, value, key, extra"


def pack(rows: list[tuple[str, Any, Any, str]]) -> bytes:
    return zlib.compress(orjson.dumps(rows), 1)


class Groups:
    """Notes by group, each group in the order of its values. The file goes when it is closed."""

    def __init__(self) -> None:
        self._file = sqlite3.connect("")
        self._file.execute("CREATE TABLE notes (grp TEXT NOT NULL, value, extra, key)")

    def add(self, packed: bytes, without: Collection[str] = ()) -> None:
        rows = orjson.loads(zlib.decompress(packed))
        kept = (row for row in rows if row[3] not in without) if without else rows
        self._file.executemany("INSERT INTO notes VALUES (?, ?, ?, ?)", kept)

    def __iter__(self) -> Iterator[tuple[str, Collection[Note]]]:
        self._file.execute("CREATE INDEX sorted ON notes (grp, value, key, extra)")
        notes = map(Note._make, self._file.execute(_SELECT.format("")))
        for group, same in groupby(notes, itemgetter(0)):
            first = list(islice(same, LARGEST_IN_MEMORY))
            if len(first) < LARGEST_IN_MEMORY:
                yield group, first
            else:
                yield group, _LargeGroup(self._file, group, len(first) + sum(1 for _ in same))

    def close(self) -> None:
        self._file.close()


class _LargeGroup(Collection[Note]):
    """It is read from the file each time that a check goes through it."""

    def __init__(self, file: sqlite3.Connection, group: str, size: int) -> None:
        self._file, self._group, self._size = file, group, size

    def __iter__(self) -> Iterator[Note]:
        return map(Note._make, self._file.execute(_SELECT.format("WHERE grp = ?"), (self._group,)))

    def __len__(self) -> int:
        return self._size

    def __contains__(self, note: object) -> bool:
        return any(each == note for each in self)


def side_by_side(before: Groups, now: Groups) -> Iterable[list[Collection[Note]]]:
    """Each group's notes before and now. One of the two may be empty."""
    both = heapq.merge(
        ((group, 0, notes) for group, notes in before), ((group, 1, notes) for group, notes in now)
    )
    for _, sides in groupby(both, itemgetter(0)):
        pair: list[Collection[Note]] = [(), ()]
        for _, side, notes in sides:
            pair[side] = notes
        yield pair
