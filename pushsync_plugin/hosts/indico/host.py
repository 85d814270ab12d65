"""Indico as a host."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from indico.core import signals
from indico.core.celery import celery
from indico.core.config import config
from indico.core.notifications import make_email, send_email

from pushsync_plugin.errors import NotEnabled
from pushsync_plugin.host import Host
from pushsync_plugin.hosts.indico import outbox, tables
from pushsync_plugin.hosts.indico.database import Database, apart
from pushsync_plugin.hosts.indico.snapshot import IndicoSnapshot
from pushsync_plugin.signals import Hint

PUBLIC_PATH = "/pushsync"


class IndicoHost(Host):
    """Make it inside Indico's application context. After that it needs none."""

    celery = celery

    def __init__(self, app: Any, engine: Any, data_dir: str | None) -> None:
        self.app = app
        self._engine = engine
        self._base_url = config.BASE_URL.rstrip("/")
        self.identity = f"{self._base_url} (database {engine.url.database})"
        self.timezone = ZoneInfo(config.DEFAULT_TIMEZONE)
        self.language = config.DEFAULT_LOCALE.partition("_")[0]
        # Indico empties its cache and temporary folders by itself.
        self.data_dir = Path(data_dir or Path(config.CACHE_DIR).parent / "pushsync")
        self.callback_url = f"{self._base_url}{PUBLIC_PATH}/callback"
        self._opening = threading.Lock()
        # By process, and never closed in another: a forked child must leave its parent's alone.
        self._storages: dict[int, tuple[int, Any]] = {}

    @property
    def db(self) -> Any:
        """Opened anew after a fork, and after another process has disabled and enabled."""
        with self.transaction() as database:
            generation = outbox.exists(database)
        with self._opening:
            opened_for, storage = self._storages.get(os.getpid(), (None, None))
            if opened_for != generation:
                self.close()
                if generation:
                    storage = tables.open_storage(self._engine)
                    self._storages[os.getpid()] = generation, storage
        if not generation:
            raise NotEnabled
        return storage

    @db.setter
    def db(self, _: Any) -> None:
        raise AttributeError("Indico's storage is opened on demand.")

    @contextmanager
    def snapshot(self) -> Iterator[IndicoSnapshot]:
        with self.transaction("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY") as now:
            now.rows("SELECT")  # The first query fixes the moment.
            yield IndicoSnapshot(now, self._base_url)

    def provisioned(self) -> bool:
        with self.transaction() as database:
            return bool(outbox.exists(database))

    def provision(self) -> None:
        tables.create(self._engine, self.transaction)

    def dismantle(self) -> None:
        self.close()
        tables.drop(self.transaction)

    @contextmanager
    def outbox(self, limit: int) -> Iterator[Sequence[tuple[float, Hint]]]:
        with self.transaction() as database:
            yield outbox.take(database, limit)

    def outbox_waiting(self) -> tuple[int, float | None]:
        with self.transaction() as database:
            return outbox.waiting(database)

    def search_obstacle(self) -> str | None:
        """Indico refuses to run with two search providers, so we stand back for any other."""
        receivers = signals.core.get_search_providers.receivers_for(None)
        others = {each.__module__.partition(".")[0] for each in receivers} - {"pushsync_plugin"}
        if not others:
            return None
        plugin = min(others).removeprefix("indico_")
        return (
            f'The plugin "{plugin}" has the search box, and Indico allows only one. Take it out of '
            "PLUGINS in indico.conf, restart the web server and Celery, and run this again. "
            "Indico's own search answers in between."
        )

    def notify(self, subject: str, text: str) -> None:
        super().notify(subject, text)

        def mail() -> None:
            send_email(make_email(config.SUPPORT_EMAIL, subject=subject, body=text))

        apart(self.app, mail)

    def close(self) -> None:
        if opened := self._storages.pop(os.getpid(), None):
            opened[1].close()

    @contextmanager
    def transaction(self, mode: str = "") -> Iterator[Database]:
        with self._engine.begin() as connection:
            database = Database(self.app, connection)
            # Compiling a query takes PostgreSQL far longer than running any of ours.
            database.rows(f"{mode}; SET LOCAL jit = off")
            yield database
