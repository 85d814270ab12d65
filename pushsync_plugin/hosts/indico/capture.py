"""Hears edits as SQLAlchemy writes them, and adds one outbox row to the same transaction.

Indico's own signals miss too much: group members, event settings, tasks and scripts.
"""

import logging
from collections.abc import Callable, Iterable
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
from pushsync_plugin.hosts.indico.bulk import BulkWrite
from pushsync_plugin.hosts.indico.effects import WATCHES, roles_of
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
        event.listen(Session, "do_orm_execute", self._hear_statement)
        indico_signals.users.merged.connect(self._hear_merge)
        event.listen(db.m.User, "before_delete", partial(self._hear_row, roles_of))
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

    def _hear_statement(self, execution: Any) -> Any:
        """Returns the statement's result if it ran it, and else None, so that the session does."""
        if not getattr(execution.statement, "is_dml", False):
            return None
        write, connection = BulkWrite(execution), execution.session.connection()
        self._send(connection, write.before)
        if not write.matters:
            return None
        result = execution.invoke_statement()
        self._send(connection, partial(write.after, result))
        return result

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
