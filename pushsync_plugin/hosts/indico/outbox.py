"""The outbox: a row of hints for each editor's transaction, until a job relays it to the log."""

import json
from collections.abc import Sequence
from typing import Any

from psycopg2.errors import LockNotAvailable

from pushsync_plugin.hosts.indico import dates
from pushsync_plugin.hosts.indico.database import SCHEMA, Database
from pushsync_plugin.hosts.indico.lookups import resolve
from pushsync_plugin.signals import Hint

TABLE = f"{SCHEMA}.outbox"
CHANNEL = "pushsync"
CREATE = f"""CREATE TABLE {TABLE} (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    noted timestamptz NOT NULL DEFAULT clock_timestamp(),
    hints json NOT NULL)"""

# Advisory locks with two numbers cannot meet RelStorage's, which have one. The first is "push".
COMMITTING, RELAYING, PROVISIONING = (f"1886745448, {number}" for number in range(3))

# The block has a savepoint of its own, so the edit commits whatever happens to the table.
_WRITE = f"""BEGIN
    PERFORM pg_advisory_xact_lock_shared({COMMITTING});
    BEGIN INSERT INTO {TABLE} (hints) VALUES (%s); NOTIFY {CHANNEL};
    EXCEPTION
        WHEN undefined_table OR invalid_schema_name THEN NULL;
        WHEN OTHERS THEN RAISE WARNING 'pushsync leaves a change to its sweep: %%', SQLERRM;
    END;
END"""
# Ids commit out of order, so there is no pointer: a row goes in the transaction that relays it.
_TAKE = f"""DELETE FROM {TABLE} WHERE id IN (
        SELECT id FROM (
            SELECT id, sum(json_array_length(hints)) OVER (ORDER BY id)
                - json_array_length(hints) AS before
            FROM {TABLE} ORDER BY id LIMIT %(limit)s) oldest
        WHERE before < %(limit)s)
    RETURNING extract(epoch FROM noted)::float, hints"""
_PUT_BACK = f"INSERT INTO {TABLE} (noted, hints) VALUES (to_timestamp(%(at)s), %(hints)s)"
_PUT_BACK_IN_ROWS_OF = 5_000


def write(cursor: Any, hints: Sequence[Hint]) -> None:
    cursor.execute("DO %s", [cursor.mogrify(_WRITE, [json.dumps(hints)]).decode()])


def exists(database: Database) -> int | None:
    """A number that is new each time the outbox is made, or None if there is none."""
    return database.rows(f"SELECT to_regclass('{TABLE}')::oid")[0][0]


def take(database: Database, limit: int) -> list[tuple[float, Hint]]:
    """Remove the oldest hints in this transaction. Fewer than the limit means that is all."""
    if not exists(database) or not _take_turn(database):
        return []
    taken: list[tuple[float, Hint]] = []
    while len(taken) < limit and (rows := database.rows(_TAKE, limit=limit - len(taken))):
        taken += resolve(database, [(at, Hint(*hint)) for at, hints in rows for hint in hints])
    for start in range(limit, len(taken), _PUT_BACK_IN_ROWS_OF):
        times, hints = zip(*taken[start : start + _PUT_BACK_IN_ROWS_OF], strict=True)
        database.rows(_PUT_BACK, at=min(times), hints=json.dumps(hints))
    dates.note(database, taken[:limit])
    return taken[:limit]


def waiting(database: Database) -> tuple[int, float | None]:
    if not exists(database):
        return 0, None
    statement = "SELECT sum(json_array_length(hints)), extract(epoch FROM min(noted))::float FROM "
    [(count, oldest)] = database.rows(statement + TABLE)
    return count or 0, oldest


def _take_turn(database: Database) -> bool:
    """Wait for another job's relay. One that is frozen loses its connection, and its rows stay."""
    try:
        database.rows(
            "SET LOCAL lock_timeout = '3s'; SET LOCAL idle_in_transaction_session_timeout = '60s';"
            f"SELECT pg_advisory_xact_lock({RELAYING}); SET LOCAL lock_timeout TO DEFAULT"
        )
    except LockNotAvailable:
        return False
    return True
