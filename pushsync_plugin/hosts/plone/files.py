"""A file field's value as a record's file."""

from functools import partial
from io import BytesIO
from typing import Any, BinaryIO

from plone.namedfile.interfaces import IBlobby

from pushsync_plugin.hosts.plone.sites import own_connection
from pushsync_plugin.records import File


def as_file(value: Any) -> File:
    # The value is written anew with each upload, so its revision stands for the content.
    # Asking the blob itself would fetch the whole of it from a ZEO server.
    size = value.getSize()
    oid, serial = value._p_oid, value._p_serial
    return File(
        name=value.filename or "",
        mime_type=value.contentType or "application/octet-stream",
        size=size,
        digest=(oid + serial).hex(),
        open=partial(_open, value._p_jar.db(), oid, serial),
    )


def _open(db: Any, oid: bytes, serial: bytes) -> BinaryIO:
    with own_connection(db) as connection:
        value = connection.get(oid)
        value._p_activate()
        try:
            # Nobody has checked who may read the newer content. Its own hint is on the way.
            if value._p_serial != serial:
                raise FileNotFoundError("The file was replaced after its record was loaded.")
            return value.openDetached() if IBlobby.providedBy(value) else BytesIO(bytes(value.data))
        finally:
            value._p_deactivate()
