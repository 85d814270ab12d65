"""Checks, found through the entry point group `pushsync.checks`."""

from functools import cache
from importlib.metadata import entry_points
from typing import Any, NamedTuple

from pushsync_plugin.errors import PushSyncError, describe, unknown
from pushsync_plugin.quality.base import (
    LEVELS,
    LOADABLE,
    Check,
    DatasetCheck,
    RecordCheck,
    TimeCheck,
)
from pushsync_plugin.records import Record

ADD_ON_ERRORS = (Exception, SystemExit)

_registered: dict[str, Any] = {}


class Catalogue(NamedTuple):
    checks: dict[str, Check]
    broken: dict[str, str]
    """Why each add-on that cannot be used cannot."""


def register_check(check: type[Check]) -> None:
    """Offer a class in this process without packaging it."""
    _registered[check.__qualname__] = check


def catalogue() -> Catalogue:
    offers, unloadable = _installed()
    found = Catalogue({}, dict(unloadable))
    for origin, offer in (*offers, *_registered.items()):
        for each in offer if isinstance(offer, list | tuple) else [offer]:
            try:
                check = _instance(each)
                if check.name == LOADABLE or check.name in found.checks:
                    raise PushSyncError(f'There is already a check "{check.name}".')
                found.checks[check.name] = check
            except ADD_ON_ERRORS as error:
                found.broken[origin] = describe(error)
    return found


def _instance(offer: Any) -> Check:
    if not (isinstance(offer, type) and issubclass(offer, RecordCheck | DatasetCheck | TimeCheck)):
        raise PushSyncError("It is not a subclass of one of pushsync's checks.")
    if not all(type(text) is str and text for text in (offer.name, offer.title, offer.kind)):
        raise PushSyncError(f"{offer.__name__} needs a name, a title and a kind.")
    if offer.level not in LEVELS:
        raise PushSyncError(unknown("level", offer.level, LEVELS))
    for field in offer.fields:
        if field not in Record.__slots__:
            raise PushSyncError(unknown("field", field, Record.__slots__))
    return offer()


@cache
def _installed() -> tuple[list[tuple[str, Any]], dict[str, str]]:
    offers, unloadable = [], {}
    for entry in sorted(entry_points(group="pushsync.checks"), key=_precedence):
        try:
            offers.append((entry.name, entry.load()))
        except ADD_ON_ERRORS as error:
            unloadable[entry.name] = f"It cannot be loaded: {describe(error)}"
    return offers, unloadable


def _precedence(entry: Any) -> tuple[bool, str]:
    # Two checks may claim one name, and every worker must pick the same one.
    return not entry.value.startswith("pushsync_plugin."), entry.value
