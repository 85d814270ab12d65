"""Processors, found through the entry point group `pushsync.processors`."""

from functools import cache
from importlib.metadata import EntryPoints, entry_points
from typing import NamedTuple

from pushsync_plugin.errors import AgentUnavailable, describe, unknown
from pushsync_plugin.processing.base import Processor
from pushsync_plugin.results import EXTRA, FILLABLE, READABLE

_registered: dict[str, type[Processor]] = {}


class Description(NamedTuple):
    name: str
    title: str = ""
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    problem: str = ""
    """Why it cannot be used."""


def register_processor(name: str, processor: type[Processor]) -> None:
    """Offer a class without packaging it. A child process must be able to import its module."""
    _registered[name] = processor


def describe_processors() -> list[Description]:
    return [_describe(name) for name in sorted(_names())]


def load_processor(spelling: str) -> type[Processor]:
    name = next((each for each in _names() if each.lower() == spelling.lower()), None)
    if name is None:
        raise AgentUnavailable(unknown("processor", spelling, _names()))
    try:
        found = _registered.get(name) or _installed()[name].load()
        _check(found)
    except (Exception, SystemExit) as error:
        cause, entry = describe(error), name not in _registered and _installed()[name]
        if isinstance(error, ModuleNotFoundError) and entry and entry.extras and entry.dist:
            cause = f'install the extra "{entry.extras[0]}" of {entry.dist.name}.'
        raise AgentUnavailable(f'The processor "{name}" cannot be loaded: {cause}') from error
    return found


def _check(found: object) -> None:
    if not (isinstance(found, type) and issubclass(found, Processor)):
        raise AgentUnavailable("it is not a subclass of Processor.")
    for verb, fields, known in (
        ("reads", found.reads, READABLE),
        ("writes", found.writes, FILLABLE),
    ):
        if not fields or isinstance(fields, str):
            raise AgentUnavailable(f"`{verb}` must be a tuple of one or more fields.")
        for field in fields:
            if field not in known and not field.startswith(EXTRA):
                raise AgentUnavailable(unknown(f"field for `{verb}`", field, known))


def _describe(name: str) -> Description:
    try:
        found = load_processor(name)
    except AgentUnavailable as error:
        return Description(name, problem=str(error))
    return Description(name, found.title, tuple(found.reads), tuple(found.writes))


def _names() -> set[str]:
    return {*_installed().names, *_registered}


@cache
def _installed() -> EntryPoints:
    return entry_points(group="pushsync.processors")
