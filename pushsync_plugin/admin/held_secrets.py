"""Secrets that were typed into a form that comes back unsaved, after an error or a test.

No page may hold them, and nothing unsaved should be stored. So they are split with a one-time pad:
the form carries one half, the storage keeps the other for an hour, and neither tells anything.
"""

import secrets

import orjson

from pushsync_plugin.errors import UsageError
from pushsync_plugin.host import Host
from pushsync_plugin.storage.opening import open_store

_ANNEX = "form pads"
_KEPT_SECONDS = 3600
_MOST_KEPT = 50
_BLOCK = 256  # Hides their length.


def hold(host: Host, typed: dict[str, str]) -> str:
    """The text for the form's hidden field."""
    if not typed:
        return ""
    plain = orjson.dumps(typed)
    plain += b" " * (-len(plain) % _BLOCK)
    label, pad, now = secrets.token_hex(8), secrets.token_bytes(len(plain)), host.now()
    with open_store(host) as (session, store):

        def keep() -> None:
            pads = [each for each in store.annexes.get(_ANNEX, ()) if each[1] > now]
            store.annexes[_ANNEX] = (*pads[-_MOST_KEPT:], (label, now + _KEPT_SECONDS, pad))

        session.transact(keep)
    return f"{label}.{_xor(plain, pad).hex()}"


def release(host: Host, held: str) -> dict[str, str]:
    if not held:
        return {}
    label, _, half = held.partition(".")
    with open_store(host) as (session, store):
        pads = session.transact(lambda: store.annexes.get(_ANNEX, ()))
    try:
        [pad] = [pad for name, until, pad in pads if name == label and until > host.now()]
        return orjson.loads(_xor(bytes.fromhex(half), pad))
    except ValueError:
        raise UsageError("The form was open for too long. Type its secrets again.") from None


def _xor(text: bytes, pad: bytes) -> bytes:
    return bytes(a ^ b for a, b in zip(text, pad, strict=True))
