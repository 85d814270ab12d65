"""Keeps the jobs' commits out of Zope's Undo tab, where they would bury the editors'."""

from collections.abc import Callable
from typing import Any

_PAGE = 20
_READ_AT_MOST = (200, 2_000, 20_000)


def listing(
    undoable_transactions: Callable[..., list[Any]],
    obj: Any,
    first_transaction: int | None = None,
    last_transaction: int | None = None,
    PrincipiaUndoBatchSize: int | None = None,
) -> list[Any]:
    asked = getattr(obj, "REQUEST", {})
    first = first_transaction or int(asked.get("first_transaction", 0))
    size = PrincipiaUndoBatchSize or _PAGE
    last = last_transaction or int(asked.get("last_transaction", first + size))
    for depth in _READ_AT_MOST:
        rows = undoable_transactions(obj, 0, last + depth, size)
        edits = [row for row in rows if not row["description"].startswith("pushsync ")]
        if len(edits) >= last or len(rows) < last + depth:
            break
    return edits[first:last]
