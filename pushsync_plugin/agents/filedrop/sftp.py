"""An SFTP server as a place for packages. It gets no credentials before its key is recognised."""

import io
import logging
import re
import socket
from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from typing import Any
from urllib.parse import urlsplit

import paramiko

from pushsync_plugin.agents.filedrop.places import Place, declining, folder_in
from pushsync_plugin.agents.remote import hang_up
from pushsync_plugin.errors import ReceiverError, SettingError

# paramiko would log each login, and a traceback for each failure that the run log has already.
_QUIET = logging.getLogger("pushsync.paramiko")
_QUIET.setLevel(logging.CRITICAL)

_FINGERPRINT = re.compile(r"(?i:sha256):([A-Za-z0-9+/]{43})")
_PUBLIC_KEY = re.compile(r"(?:ssh|ecdsa)-\S+\s+(AAAA(?:[A-Za-z0-9+/]{4})+(?:\S{2,3}==?)?)(?!\S)")


def trusted_fingerprints(host_key: tuple[str, ...]) -> set[str]:
    """From fingerprints, public keys or lines of known_hosts."""
    trusted = set()
    for line in host_key:
        if found := _FINGERPRINT.search(line):
            trusted.add(f"SHA256:{found[1]}")
        elif (found := _PUBLIC_KEY.search(line)) and not line.startswith("@"):
            trusted.add(_fingerprint(b64decode(found[1] + "==")))
        elif not line.startswith("#"):
            raise SettingError(
                "host_key",
                'Setting "host_key": It must be a fingerprint such as SHA256:..., or a public key.',
            )
    return trusted


def load_private_key(settings: Any) -> paramiko.PKey:
    passphrase: Any = (settings.password or "").encode() or None
    try:
        return paramiko.PKey.from_path(settings.private_key, passphrase)
    except OSError as error:
        cause = f"{error.strerror}."
    except (ValueError, TypeError, paramiko.SSHException, paramiko.pkey.UnknownKeyType):
        cause = 'It is no private key, or "password" is not its passphrase.'
    raise SettingError("private_key", f'Setting "private_key": {cause}')


class Sftp(Place):
    _socket: socket.socket | None = None
    _transport: paramiko.Transport | None = None

    def connect(self) -> None:
        settings, address = self.settings, urlsplit(self.settings.url)
        target = address.hostname, address.port or 22
        self._socket = socket.create_connection(target, settings.timeout)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._transport = transport = paramiko.Transport(self._socket)
        transport.set_log_channel(_QUIET.name)
        transport.start_client(timeout=settings.timeout)
        shown = _fingerprint(transport.get_remote_server_key().asbytes())
        if shown not in trusted_fingerprints(settings.host_key):
            raise ReceiverError(
                f'The server shows the key {shown}, which is not in "host_key". '
                "Add it once the server's owner has confirmed it."
            )
        if settings.private_key:
            transport.auth_publickey(settings.username, load_private_key(settings))
        else:
            transport.auth_password(settings.username, settings.password or "")
        client = paramiko.SFTPClient.from_transport(transport)
        assert client
        self._client = client
        with self._on(root := folder_in(settings.url)):
            client.chdir(root)

    def names(self, folder: str) -> list[str]:
        with self._on(folder) as client:
            return client.listdir(folder)

    def read(self, path: str, at_most: int) -> bytes:
        with self._on(path) as client, client.open(path) as file:
            size = min(file.stat().st_size or 0, at_most)
            file.prefetch(size)
            return file.read(size)

    def write(self, path: str, content: bytes) -> None:
        with self._on(path) as client:
            # It compares the size afterwards, since pipelined writes can fail unheard.
            client.putfo(io.BytesIO(content), path, confirm=True)

    def make_folder(self, path: str) -> None:
        with self._on(path) as client:
            client.mkdir(path)

    def rename(self, old: str, new: str) -> None:
        with self._on(new) as client:
            client.rename(old, new)

    def remove_file(self, path: str) -> None:
        with self._on(path) as client:
            client.remove(path)

    def remove_folder(self, path: str) -> None:
        with self._on(path) as client:
            client.rmdir(path)

    def cut_off(self) -> None:
        hang_up(self._socket)

    def close(self) -> None:
        if self._transport:
            self._transport.close()
        if self._socket:
            self._socket.close()

    @contextmanager
    def _on(self, path: str) -> Iterator[paramiko.SFTPClient]:
        with declining(path, OSError, paramiko.SFTPError):
            yield self._client


def _fingerprint(public_key: bytes) -> str:
    return "SHA256:" + b64encode(sha256(public_key).digest()).decode().rstrip("=")
