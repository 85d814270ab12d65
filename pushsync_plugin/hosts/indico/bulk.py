"""Hints for statements that write rows without objects, which a flush never sees."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import select

from pushsync_plugin.hosts.indico.effects import WATCHES
from pushsync_plugin.hosts.indico.private import columns_set_by
from pushsync_plugin.signals import RECHECK_EVERYTHING, Hint, created

MOST_ROWS = 10_000
# `indico event import` inserts into bare tables, and all that it adds lies beneath one of these.
_TOPS = {"events.events": "event", "categories.categories": "category"}


class BulkWrite:
    """Ask `before` and then, if `matters`, `after`, with the statement run in between."""

    def __init__(self, execution: Any) -> None:
        self._execution = execution
        self._statement, self._mapper = execution.statement, execution.bind_mapper
        self.matters = False

    def before(self) -> Iterator[Hint]:
        if self._statement.is_insert:
            self.matters = self._statement.table.fullname in _TOPS
            return
        self._watches = WATCHES.get(self._mapper.class_.__name__, []) if self._mapper else []
        if self._watches and self._statement.is_update:
            self._changed = self._assigned()
            self._watches = [each for each in self._watches if each.minds(self._changed)]
        if self._watches:
            # Afterwards the criteria may no longer find these rows.
            self._rows = self._read(self._statement.whereclause)
            self.matters = True
            for watch in self._watches:
                if self._statement.is_delete or watch.column in self._changed:
                    for row in self._rows:
                        yield from watch.removed(row)

    def after(self, result: Any) -> Iterator[Hint]:
        if self._statement.is_insert:
            kind = _TOPS[self._statement.table.fullname]
            keys = [number for (number,) in result.inserted_primary_key_rows]
            if None in keys or result.rowcount > len(keys):
                yield RECHECK_EVERYTHING
            else:
                yield from (Hint(created.name, f"{kind}:{number}", True) for number in keys)
        elif result.rowcount > len(self._rows):
            # Too many to name, or another transaction added some in between.
            yield RECHECK_EVERYTHING
        elif self._statement.is_update and self._rows:
            for row in self._read(self._mapper.class_.id.in_([row.id for row in self._rows])):
                for watch in self._watches:
                    yield from watch.changed(row, self._changed)

    def _assigned(self) -> set[str]:
        keys = [*columns_set_by(self._statement), *(self._execution.parameters or ())]
        names = {getattr(key, "name", key) for key in keys}
        columns = self._mapper.columns.items()
        return {attribute for attribute, column in columns if column.name in names}

    def _read(self, criteria: Any) -> list[Any]:
        """Only the columns that watches look at, since rows may hold logos and long texts."""
        names = {"id", "is_deleted", "module", "name", *(each.column for each in self._watches)}
        columns = [column.label(n) for n, column in self._mapper.columns.items() if n in names]
        query = select(*columns).limit(MOST_ROWS)
        query = query if criteria is None else query.where(criteria)
        connection = self._execution.session.connection()
        return connection.execute(query, self._execution.parameters or {}).all()
