"""The right to write one agent's running state, and the transactions that need it."""

import os
import secrets
import socket
from collections.abc import Callable
from typing import TypeVar

from pushsync_plugin.cycle.agents import common_settings
from pushsync_plugin.cycle.intake.timers import clock_went_back, make_up_for_wrong_clock
from pushsync_plugin.host import Host
from pushsync_plugin.storage.agent import Lease, StoredAgent
from pushsync_plugin.storage.session import Session

T = TypeVar("T")

_NAMESPACE = "/proc/self/ns/pid"
_HAS_PROC = os.path.exists(_NAMESPACE)

_held_here: set[str] = set()


class LeaseLost(Exception):
    """Another job took over, or the agent was removed."""


class LeaseHolder:
    """One job's hold on the lease. Each of its commits conflicts with a takeover."""

    def __init__(self, host: Host, session: Session, agent: StoredAgent) -> None:
        self._host = host
        self._session = session
        self._agent = agent
        self._lease = agent.state.lease
        self._token = secrets.token_hex(8)
        self._until = 0.0

    @property
    def valid(self) -> bool:
        """Whether no other job can have taken over yet. Any thread may ask."""
        return self._host.now() < self._until

    def acquire(self, first_step: Callable[[], None]) -> bool:
        def take() -> bool:
            lease = self._lease
            if self._agent.configuration.removed:
                return False
            # A commit whose answer was lost may have made it ours already.
            if lease.token not in (None, self._token):
                if is_held(lease, self._host.now()):
                    return False
                self._agent.state.backoff.note_death()
            lease.take(self._token, _this_process())
            self._renew()
            first_step()
            return True

        _held_here.add(self._token)
        taken = self._session.transact(take, f'began a cycle of "{self._agent.name}"')
        self._until = self._lease.until if taken else 0.0
        return taken

    def transact(self, step: Callable[[], T]) -> T:
        def guarded() -> tuple[T, float]:
            lease, configuration = self._lease, self._agent.configuration
            if configuration.removed or lease.token != self._token:
                raise LeaseLost
            self._session.connection.readCurrent(lease)
            self._session.connection.readCurrent(configuration)
            # A quarter of it has passed, or the clock has gone back.
            if not 0.75 <= (lease.until - self._host.now()) / self._seconds() <= 1.25:
                self._renew()
            return step(), lease.until

        result, self._until = self._session.transact(guarded, f'ran "{self._agent.name}"')
        return result

    def release(self) -> None:
        """Call it inside `transact`."""
        self._lease.release(self._host.now())

    def end(self) -> None:
        self._until = 0.0
        _held_here.discard(self._token)

    def _seconds(self) -> float:
        return 2 * common_settings(self._agent.configuration).timeout

    def _renew(self) -> None:
        now = self._host.now()
        if clock_went_back(self._lease, now):
            make_up_for_wrong_clock(self._agent, now)
        self._lease.renew(now, self._seconds())


def is_held(lease: Lease, now: float) -> bool:
    """A holder on this machine that is plainly dead is not waited for."""
    if lease.token is None or lease.until <= now or clock_went_back(lease, now):
        return False
    if lease.process == _this_process():
        return lease.token in _held_here
    machine, process_id = lease.process
    return machine != _this_process()[0] or os.path.exists(f"/proc/{process_id}") or not _HAS_PROC


def _this_process() -> tuple[str, int]:
    # Containers may share a host name, but each numbers its own processes.
    namespace = os.stat(_NAMESPACE).st_ino if _HAS_PROC else ""
    return f"{socket.gethostname()}/{namespace}", os.getpid()
