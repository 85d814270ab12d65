"""The functions that workers may be asked to run. A message can name no others."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, TypeVar

from pushsync_plugin.errors import PushSyncError

Work = Callable[..., Any]
W = TypeVar("W", bound=Work)

_offered: dict[str, Work] = {}


def work(function: W) -> W:
    """Mark a function of the host and of JSON keyword arguments, which returns JSON.

    It may run more than once for one call, even at the same time.
    """
    _offered[name_of(function)] = function
    return function


def name_of(function: Work) -> str:
    return f"{function.__module__}:{function.__qualname__}"


def find_work(name: str) -> Work:
    module = name.partition(":")[0]
    if name not in _offered and module.startswith("pushsync_plugin.") and "__" not in module:
        import_module(module)
    if name not in _offered:
        raise PushSyncError(f'The worker does not know "{name}". Install the same release there.')
    return _offered[name]
