"""The agenda: what one agent still has to look at. Only that agent's job writes it."""

from collections.abc import Iterator
from itertools import islice, takewhile
from typing import Any, NamedTuple

from persistent import Persistent

from pushsync_plugin.storage.queue import Queue

# Urgencies. At WITHDRAWAL only rights are checked, and only what they call for is sent.
# A change that fails alone may be what brings the receiver down, so it leaves the others' way:
# to STUCK if it is urgent, which each cycle tries first and then passes over, else to DEFERRED.
STUCK, WITHDRAWAL, EDIT, EXPORT, DEFERRED, NOTHING = range(6)

# Why a key is looked at. Reasons add up, and none at all means "check its rights".
LOAD = 1  # compare its content too
CAUSED = 2  # a cause is known, so if it is gone it is withdrawn without asking
RETRY = 4  # send it although this very content was refused
FORCE = 8  # send it although the ledger says that it is there
DOUBT = 16  # withdraw it although the ledger does not know it
ADMIT = 32  # it joins the scope of an agent that started from now
CREATED = 64
EDITED = 128
OPENED = 256  # it may have become readable, so compare its content unless it is there already
SUSPECT = 512  # it failed alone, and has not been edited since
RESEND = LOAD | CAUSED | RETRY | FORCE | DOUBT

# What a walk goes through.
HOST, LEDGER, FAILED, MISSING = "host", "ledger", "failed", "missing"
WHOLE_SITE = ""

# Timers.
VISIBILITY, REFUSAL, REFUSED_WITHDRAWAL, ECHO, RECEIPT = (
    "visibility",
    "refusal",
    "refused withdrawal",
    "echo",
    "receipt",
)


class Item(NamedTuple):
    urgency: int
    turn: float
    since: float
    reasons: int
    stamp: int


class Route(NamedTuple):
    """What names a walk."""

    urgency: int
    source: str
    root: str
    reasons: int
    window: tuple[Any, ...] = ()
    """For an export by date: the field, and the Unix times from which and before which."""


class Walk(NamedTuple):
    urgency: int
    turn: int
    since: float
    stamp: int
    """Rises with each hint for this route."""
    lap: int = 0
    """The stamp when this lap began. If they differ at its end, the walk goes round again."""
    cursor: Any = None
    done: int = 0
    total: int | None = None

    @property
    def remaining(self) -> int:
        return max(1, (self.total or 0) - self.done)


class Agenda(Persistent):
    def __init__(self) -> None:
        self._keys = Queue()
        self._walks = Queue()
        self._timers = Queue()
        self._stamp = 0
        self._walk_backlog = 0

    @property
    def size(self) -> int:
        return self._keys.size + self._walks.size

    @property
    def backlog(self) -> int:
        return self._keys.size + self._walk_backlog

    def urgency(self, at_most: int = STUCK) -> int:
        ranks = (self._keys.first_rank(at_most), self._walks.first_rank(at_most))
        return min((rank for rank in ranks if rank is not None), default=NOTHING)

    def oldest(self) -> float | None:
        firsts: list[float] = []
        for urgency in range(NOTHING):
            firsts += [item.since for _, item in islice(self.keys(urgency), 1)]
            firsts += [walk.since for _, walk in islice(self.walks(urgency), 1)]
        return min(firsts, default=None)

    def add(self, key: str, urgency: int, since: float, reasons: int, turn: float = 0) -> None:
        turn = turn or since
        if old := self._keys.get(key):
            urgency, turn, since = min(urgency, old[0]), min(turn, old[1]), min(since, old[2])
            reasons |= old[3] & ~SUSPECT if reasons & EDITED else old[3]
        self._keys.put(key, (urgency, turn, since, reasons, self._next_stamp()))

    def keys(self, urgency: int) -> Iterator[tuple[str, Item]]:
        return ((key, Item(*value)) for key, value in self._keys.ranked(urgency))

    def holds(self, key: str) -> bool:
        return self._keys.get(key) is not None

    def remove(self, key: str, taken: Item) -> None:
        """Remove the key, unless a hint for it has come since it was taken."""
        if self._keys.get(key) == taken:
            self._keys.discard(key)

    def add_walk(self, route: Route, since: float) -> None:
        stamp = self._next_stamp()
        old = self.walk(route)
        new = old._replace(stamp=stamp) if old else Walk(route.urgency, stamp, since, stamp)
        self._put_walk(route, new)

    def walk(self, route: Route) -> Walk | None:
        value = self._walks.get(tuple(route))
        return value and Walk(*value)

    def walks(self, urgency: int) -> Iterator[tuple[Route, Walk]]:
        return ((Route(*name), Walk(*value)) for name, value in self._walks.ranked(urgency))

    def advance(self, route: Route, taken: Walk, cursor: Any, steps: int) -> None:
        """Note a stretch of the walk, and send it to the back so that walks take turns."""
        if (now := self.walk(route)) is None:
            return
        lap = taken.stamp if taken.cursor is None else taken.lap
        if cursor is None and lap == now.stamp:
            self._put_walk(route, None)
        else:
            done = 0 if cursor is None else taken.done + steps
            moved = now._replace(lap=lap, cursor=cursor, done=done, total=taken.total)
            self._put_walk(route, moved._replace(turn=self._next_stamp()))

    def clear_hints(self) -> None:
        """Forget all keys and walks but the exports under way, before a recheck of everything."""
        exports = list(self.walks(EXPORT))
        self._keys, self._walks, self._walk_backlog = Queue(), Queue(), 0
        for route, walk in exports:
            self._put_walk(route, walk)

    def set_timer(self, kind: str, key: str, due: float) -> None:
        self._timers.put((kind, key), (kind, due))

    def cancel_timer(self, kind: str, key: str) -> None:
        self._timers.discard((kind, key))

    def timer(self, kind: str, key: str) -> float | None:
        value = self._timers.get((kind, key))
        return value and value[1]

    def due(self, kind: str, now: float, limit: int) -> list[tuple[str, float]]:
        if not self._timers.size:
            return []
        timers = ((name[1], value[1]) for name, value in self._timers.ranked(kind))
        return list(islice(takewhile(lambda timer: timer[1] <= now, timers), limit))

    def _put_walk(self, route: Route, walk: Walk | None) -> None:
        if old := self.walk(route):
            self._walk_backlog -= old.remaining
        if walk is None:
            self._walks.discard(tuple(route))
        else:
            self._walks.put(tuple(route), tuple(walk))
            self._walk_backlog += walk.remaining

    def _next_stamp(self) -> int:
        self._stamp += 1
        return self._stamp
