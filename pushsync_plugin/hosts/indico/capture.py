"""Hears edits as SQLAlchemy writes them, and adds one outbox row to the same transaction.

Indico's own signals miss too much: group members, event settings, tasks and scripts.
"""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from functools import partial
from typing import Any

from indico.core import signals as indico_signals
from indico.core.db import db
from indico.core.db.sqlalchemy.util.models import get_all_models
from psycopg2.extensions import TRANSACTION_STATUS_INERROR
from sqlalchemy import event
from sqlalchemy.orm import Session

from pushsync_plugin import signals
from pushsync_plugin.hosts.indico import outbox
from pushsync_plugin.hosts.indico.effects import SETTINGS, WATCHES
from pushsync_plugin.signals import RECHECK_EVERYTHING, Hint, Listener

_GATHERED = "pushsync.hints"
_flushing: ContextVar[Any] = ContextVar("the connection that is being flushed", default=None)
log = logging.getLogger("pushsync")


class Capture:
    """Always connected, since another process may enable the plugin at any moment."""

    def __init__(self, app: Any, engine: Any) -> None:
        self._app = app
        self._listener = Listener(app, _gather)
        self._listener.connect()
        # Unlike a session's, a connection's commit comes after the last flush, and only once.
        event.listen(engine, "commit", _write)
        event.listen(engine, "rollback", _forget)
        event.listen(Session, "after_bulk_delete", self._hear_bulk_delete)
        indico_signals.users.merged.connect(self._hear_merge)
        models = {model.__name__: model for model in get_all_models()}
        for name, watches in WATCHES.items():
            for watch in watches:
                event.listen(models[name], "after_insert", partial(self._hear_row, watch.inserted))
                event.listen(models[name], "after_update", partial(self._hear_row, watch.updated))
                event.listen(models[name], "before_delete", partial(self._hear_row, watch.removed))

    def _hear_row(
        self, hints_for: Callable[[Any], Iterable[Hint]], mapper: Any, connection: Any, row: Any
    ) -> None:
        self._send(connection, partial(hints_for, row))

    def _hear_bulk_delete(self, deletion: Any) -> None:
        if deletion.mapper.class_.__name__ == "EventSetting" and deletion.result.rowcount:
            self._send(deletion.session.connection(), partial(_reset_settings, deletion.query))

    def _hear_merge(self, target: Any, **_: Any) -> None:
        # Uploads, notes and addresses change hands in bulk.
        signals.modified.send(self._app, key=f"author:{target.id}")
        for address in target.all_emails:
            signals.protection_changed.send(self._app, key=f"email:{address}")

    def _send(self, connection: Any, hints: Callable[[], Iterable[Hint]]) -> None:
        token = _flushing.set(connection)
        try:
            for signal, key, deep in hints():
                getattr(signals, signal).send(self._app, key=key, deep=deep)
        except Exception:
            log.exception("A change was not understood, so every record will be rechecked.")
            _gather(RECHECK_EVERYTHING)
        finally:
            _flushing.reset(token)


def _reset_settings(query: Any) -> Iterator[Hint]:
    """Settings return to their defaults by a bulk deletion, which names no rows."""
    criteria = query.whereclause.compile().params if query.whereclause is not None else {}
    if "module_1" not in criteria or criteria["module_1"] in SETTINGS:
        event_id = criteria.get("event_id_1")
        yield Hint(signals.protection_changed.name, event_id and f"event:{event_id}", True)


def _gather(hint: Hint) -> None:
    connection = _flushing.get() or db.session.connection()
    connection.info.setdefault(_GATHERED, {})[hint] = None


def _write(connection: Any) -> None:
    if not connection.invalidated and (hints := connection.info.pop(_GATHERED, None)):
        with connection.connection.cursor() as cursor:
            # PostgreSQL answers the commit of a failed transaction by rolling it back.
            if cursor.connection.info.transaction_status != TRANSACTION_STATUS_INERROR:
                outbox.write(cursor, list(hints))


def _forget(connection: Any) -> None:
    if not connection.invalidated:
        connection.info.pop(_GATHERED, None)
