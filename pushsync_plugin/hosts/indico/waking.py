"""Hears PostgreSQL's word that an editor has committed, so that jobs need not wait for a tick."""

import logging
import select
import time
from collections.abc import Callable
from contextlib import closing

import psycopg2

from pushsync_plugin.errors import describe
from pushsync_plugin.hosts.indico.outbox import CHANNEL

_GATHER_FOR = 0.2
"""Wake-ups are at least this far apart, so that a burst of edits goes in batches."""
_RETRY_AFTER = 5

log = logging.getLogger("pushsync")


def listen_forever(dsn: str, wake: Callable[[], None]) -> None:
    """What it misses while PostgreSQL or Redis is away is found at the next tick."""
    trouble = None
    while True:
        try:
            with closing(psycopg2.connect(dsn, keepalives_idle=60)) as connection:
                connection.autocommit = True
                connection.cursor().execute(f"LISTEN {CHANNEL}")
                while select.select([connection], [], []):
                    connection.poll()
                    connection.notifies.clear()
                    wake()
                    trouble = None
                    time.sleep(_GATHER_FOR)
        except Exception as error:
            if trouble != (trouble := describe(error)):
                log.warning("Edits wait for the next tick, since none can be heard: %s", trouble)
            time.sleep(_RETRY_AFTER)
