"""Makes and drops what pushsync keeps in Indico's database, and nothing else."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from psycopg2.errors import DeadlockDetected, DuplicateTable, LockNotAvailable
from psycopg2.extensions import make_dsn
from relstorage.adapters.postgresql import PostgreSQLAdapter
from relstorage.options import Options
from relstorage.storage import RelStorage
from ZODB import DB

from pushsync_plugin.errors import PushSyncError
from pushsync_plugin.hosts.indico import dates, outbox
from pushsync_plugin.hosts.indico.database import SCHEMA, Database

Transactions = Callable[[], AbstractContextManager[Database]]

_APPLICATION = "pushsync"
_PATIENCE = 90
# RelStorage works only in `public`, among things that are not ours. So what it made is listed.
_MADE = f"{SCHEMA}.made"
_LIST_WHAT_WAS_MADE = f"""CREATE TABLE {_MADE} AS
    SELECT (thing).type, (thing).identity FROM (
        SELECT pg_identify_object(tableoid, oid, 0) thing, xmin made_by FROM pg_class
            WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'S', 'v')
        UNION ALL SELECT pg_identify_object(tableoid, oid, 0), xmin FROM pg_proc
            WHERE pronamespace = 'public'::regnamespace) things
    WHERE made_by = pg_current_xact_id()::xid"""
# The storage's idle connections, in any process, hold locks and temporary tables.
_CLOSE_STORAGE_CONNECTIONS = f"""SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
    WHERE application_name = '{_APPLICATION}' AND datname = current_database()
    AND usename = session_user"""


def open_storage(engine: Any) -> DB:
    adapter = _adapter(engine)
    return DB(RelStorage(adapter, options=adapter.options))


def create(engine: Any, transaction: Transactions) -> None:
    with transaction() as database:
        database.rows(f"SELECT pg_advisory_xact_lock({outbox.PROVISIONING})")
        if outbox.exists(database):
            return
        installer, cursor = _adapter(engine).schema, database.cursor
        database.rows("SET LOCAL search_path = public")
        try:
            installer.create_tables(cursor)
        except DuplicateTable as error:
            raise PushSyncError(
                f"Cannot create the storage in the schema public: {error.diag.message_primary}."
            ) from error
        installer.create_sequences(cursor)
        installer.create_procedures(cursor)
        installer.create_triggers(cursor)
        installer.create_views(cursor)
        database.rows(f"CREATE SCHEMA IF NOT EXISTS {SCHEMA}")
        database.rows(f"{outbox.CREATE}; {_LIST_WHAT_WAS_MADE}")
    # An edit that found no outbox must have committed before the first export looks.
    _between_edits(
        transaction,
        lambda database: database.rows(f"SELECT pg_advisory_xact_lock({outbox.COMMITTING})"),
    )


def drop(transaction: Transactions) -> None:
    _between_edits(transaction, _drop)


def _drop(database: Database) -> None:
    database.rows(f"SELECT pg_advisory_xact_lock({outbox.PROVISIONING})")
    if not outbox.exists(database):
        return
    database.rows(_CLOSE_STORAGE_CONNECTIONS)
    made = database.rows(f"SELECT type, identity FROM {_MADE}")
    for kind in ("view", "table", "sequence", "function"):
        if names := [name for type_, name in made if type_ == kind]:
            if "public.blob_chunk" in names:
                database.rows("DELETE FROM public.blob_chunk")  # Its trigger frees large objects.
            database.rows(f"DROP {kind} IF EXISTS {', '.join(names)}")
    database.rows(f"DROP TABLE IF EXISTS {_MADE}, {outbox.TABLE}, {dates.TABLE}")
    database.rows(f"DROP SCHEMA {SCHEMA}")


def _between_edits(transaction: Transactions, step: Callable[[Database], object]) -> None:
    """Editors queue behind whoever waits for a lock, so wait only briefly, and try again."""
    deadline = time.monotonic() + _PATIENCE
    while True:
        try:
            with transaction() as database:
                database.rows("SET LOCAL lock_timeout = '50ms'")
                step(database)
            return
        except (LockNotAvailable, DeadlockDetected) as error:
            if time.monotonic() > deadline:
                raise PushSyncError(
                    "Another transaction, such as a backup, holds pushsync's tables. Try again."
                ) from error
            time.sleep(0.5)


def dsn_of(engine: Any, application: str) -> str:
    _, parameters = engine.dialect.create_connect_args(engine.url)
    return make_dsn(**parameters | {"application_name": application})


def _adapter(engine: Any) -> Any:
    dsn = dsn_of(engine, _APPLICATION)
    return PostgreSQLAdapter(dsn, Options(keep_history=False, create_schema=False))
