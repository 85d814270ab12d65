"""What agents share that reach a server through a blocking client: TLS, and a deadline."""

import socket
import ssl
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from copy import copy
from typing import Any, TypeVar

from zope.interface import Interface

from pushsync_plugin.agents.http import IHttpSettings
from pushsync_plugin.agents.http.session import tls_context
from pushsync_plugin.errors import PushSyncError, describe
from pushsync_plugin.settings import names_variable

T = TypeVar("T")

TLS_FIELDS = ("verify_tls", "ca_file", "client_certificate", "client_key")


def _as_for_http(name: str) -> Any:
    field = copy(IHttpSettings.get(name))
    field.order += 1_000_000  # Behind the agent's own settings, which more people need.
    return field


class ITlsSettings(Interface):
    verify_tls = _as_for_http("verify_tls")
    ca_file = _as_for_http("ca_file")
    client_certificate = _as_for_http("client_certificate")
    client_key = _as_for_http("client_key")
    client_key_password = _as_for_http("client_key_password")


def check_tls(settings: Any) -> None:
    has_files = settings.ca_file or settings.client_certificate
    if has_files and not names_variable(settings.client_key_password or ""):
        tls_context(settings)


def within(seconds: float, work: Callable[[], T], cut_off: Callable[[], None]) -> T:
    """Do the work in a thread, and leave it behind when the time is up.

    A socket's own time-out covers neither the look-up of a name nor a server that drips.
    """
    future: Future[T] = Future()

    def attempt() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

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
