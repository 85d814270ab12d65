"""What agents share that reach a server through a blocking client: a deadline."""

import socket
import ssl
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import TypeVar

from pushsync_plugin.errors import PushSyncError, describe

T = TypeVar("T")


def within(seconds: float, work: Callable[[], T], cut_off: Callable[[], None] = lambda: None) -> T:
    """Do the work in a thread, and leave it behind when the time is up.

    A socket's own time-out covers neither the look-up of a name nor a server that drips.
    """
    future: Future[T] = Future()
    deadline = time.monotonic() + seconds

    def attempt() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            # A client's own time-out may come first on a busy machine, under any name.
            future.set_exception(error if time.monotonic() < deadline else TimeoutError())

    threading.Thread(target=attempt, name="pushsync-request", daemon=True).start()
    if not wait([future], seconds).done:
        cut_off()
        wait([future], 0.1)  # Let it leave the socket before the caller closes that.
        raise TimeoutError
    return future.result()


def hang_up(*sockets: socket.socket | None) -> None:
    """Wake whatever thread waits on these, without a TLS farewell that could itself wait."""
    for each in filter(None, sockets):
        with suppress(OSError):
            socket.socket.shutdown(each, socket.SHUT_RDWR)


def explain(error: BaseException, timeout: float) -> str:
    match error:
        case TimeoutError():
            return f"No answer within {timeout:g} s."
        case ssl.SSLCertVerificationError():
            return f'Its certificate is not trusted ({error.verify_message}). See "ca_file".'
        case ssl.SSLError():
            return f"TLS failed ({error.reason or error}). Is this the right port?"
        case EOFError():
            return "It closed the connection."
        case OSError(strerror=str(cause)):
            return f"{cause}."
        case PushSyncError():
            return describe(error)
    return " ".join(str(error).split()) or describe(error)
