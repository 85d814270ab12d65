"""One set of admin pages for every host.

A host guards `respond` with its own administrator check and frames the Fragment that it returns.
It mounts `respond_publicly` with no login, for receivers' callbacks and for monitors.
"""

from pushsync_plugin.admin.dispatch import respond
from pushsync_plugin.admin.exchange import AdminRequest, Csrf, Fragment
from pushsync_plugin.admin.public import respond_publicly

__all__ = ["AdminRequest", "Csrf", "Fragment", "respond", "respond_publicly"]
