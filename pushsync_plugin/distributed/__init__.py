"""Work on several machines, through Celery. Importing this package does not import Celery.

@work
def count(host, keys): ...

for call, result in celery_workers(host).map(count, ({"keys": k} for k in batches)): ...
"""

import os
from typing import TYPE_CHECKING

from pushsync_plugin.distributed.work import work
from pushsync_plugin.errors import UsageError
from pushsync_plugin.host import Host

if TYPE_CHECKING:
    from pushsync_plugin.distributed.workers import Workers

__all__ = ["celery_workers", "has_celery", "require_celery", "work"]

BROKER_VARIABLE = "PUSHSYNC_BROKER"


def has_celery(host: Host) -> bool:
    return bool(getattr(host, "celery", None) or os.environ.get(BROKER_VARIABLE, "").strip())


def celery_workers(host: Host) -> "Workers":
    """The workers of the host's own Celery app or, if it has none, those of PUSHSYNC_BROKER."""
    require_celery()
    from pushsync_plugin.distributed.app import app_of
    from pushsync_plugin.distributed.workers import Workers

    return Workers(host, app_of(host))


def require_celery() -> None:
    try:
        import celery  # noqa: F401
    except ModuleNotFoundError:
        raise UsageError('Celery is not installed. Install pushsync\'s extra "celery".') from None
