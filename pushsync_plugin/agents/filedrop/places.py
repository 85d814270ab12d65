"""The places that take packages: a folder, or a server. SFTP has a module of its own."""

import ftplib
import io
import os
import posixpath
import socket
import ssl
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from pushsync_plugin.agents.remote import hang_up
from pushsync_plugin.agents.tls import tls_context
from pushsync_plugin.errors import ReceiverError

_BLOCK = 256 * 1024


class Declined(ReceiverError):
    """The place works, and says no to one file or folder."""


class Place(ABC):
    """Paths are relative to the drop's root, with slashes."""

    def __init__(self, settings: Any) -> None:
        self.settings = settings

    @abstractmethod
    def connect(self) -> None: ...

    @abstractmethod
    def names(self, folder: str) -> list[str]: ...

    @abstractmethod
    def read(self, path: str, at_most: int) -> bytes: ...

    @abstractmethod
    def write(self, path: str, content: bytes) -> None: ...

    @abstractmethod
    def make_folder(self, path: str) -> None: ...

    @abstractmethod
    def rename(self, old: str, new: str) -> None: ...

    @abstractmethod
    def remove_file(self, path: str) -> None: ...

    @abstractmethod
    def remove_folder(self, path: str) -> None: ...

    def cut_off(self) -> None:
        """Wake a call that waits in another thread."""
        return None

    def close(self) -> None:
        return None


def folder_in(url: str) -> str:
    """The folder that an address names. With no path, or after /~/, it starts at the login's."""
    path = unquote(urlsplit(url).path)
    return posixpath.normpath(f".{path[2:]}" if f"{path}/".startswith("/~/") else path or ".")


@contextmanager
def declining(path: str, *refusals: type[Exception]) -> Iterator[None]:
    try:
        yield
    except (TimeoutError, ConnectionError):
        raise
    except refusals as error:
        raise Declined(f"{path}: {getattr(error, 'strerror', None) or error}") from error


class Folder(Place):
    def connect(self) -> None:
        self._root = Path(self.settings.path)
        self._root.mkdir(parents=True, exist_ok=True)

    def names(self, folder: str) -> list[str]:
        with self._at(folder) as path:
            return os.listdir(path)

    def read(self, path: str, at_most: int) -> bytes:
        with self._at(path) as file:
            if not file.is_file():
                raise Declined(f"{path}: It is not a file")
            with file.open("rb") as stream:
                return stream.read(at_most)

    def write(self, path: str, content: bytes) -> None:
        with self._at(path) as file, file.open("xb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())

    def make_folder(self, path: str) -> None:
        with self._at(path) as folder:
            folder.mkdir()

    def rename(self, old: str, new: str) -> None:
        with self._at(old) as source, self._at(new) as target:
            _sync(source)
            source.rename(target)
            _sync(target.parent)

    def remove_file(self, path: str) -> None:
        with self._at(path) as file:
            file.unlink()

    def remove_folder(self, path: str) -> None:
        with self._at(path) as folder:
            folder.rmdir()

    @contextmanager
    def _at(self, path: str) -> Iterator[Path]:
        with declining(path, OSError):
            # The receiver writes here too, and must not steer us to the rest of the disk.
            if not (self._root / path).resolve().is_relative_to(self._root.resolve()):
                raise Declined(f"{path}: It is a link that leads out of the folder")
            yield self._root / path


def _sync(folder: Path) -> None:
    if os.name == "posix" and folder.is_dir():
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


class _Client(ftplib.FTP_TLS):
    """Plain FTP too, until `auth` is called."""

    data: socket.socket | None = None
    protected = False

    def ntransfercmd(self, cmd: str, rest: Any = None) -> Any:
        self.data, size = ftplib.FTP.ntransfercmd(self, cmd, rest)
        self.data.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self.protected:
            # Servers such as vsftpd take only data connections that resume the control session.
            session = self.sock.session  # type: ignore[union-attr]
            self.data = self.context.wrap_socket(
                self.data, server_hostname=self.host, session=session
            )
        return self.data, size


class Ftp(Place):
    _client: _Client | None = None

    def connect(self) -> None:
        settings, address = self.settings, urlsplit(self.settings.url)
        secure = address.scheme == "ftps"
        context = tls_context(settings) if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._client = client = _Client(context=context, timeout=settings.timeout)
        client.connect(address.hostname, address.port or ftplib.FTP_PORT)
        client.login(settings.username or "", settings.password or "", secure=secure)
        if secure:
            client.prot_p()
            client.protected = True
        with self._on(root := folder_in(settings.url)):
            client.cwd(root)

    def names(self, folder: str) -> list[str]:
        listing = bytearray()
        try:
            with self._on(folder) as client:
                client.retrbinary(f"NLST {folder}", listing.extend)
        except Declined as error:
            if "no files" not in str(error).lower():  # How ProFTPD lists an empty folder.
                raise
        names = (posixpath.basename(line) for line in listing.decode(errors="replace").splitlines())
        return [name for name in names if name not in (".", "..")]

    def read(self, path: str, at_most: int) -> bytes:
        content = bytearray()
        with self._on(path) as client:
            client.voidcmd("TYPE I")
            if (client.size(path) or 0) >= at_most:
                raise Declined(f"{path}: It is larger than {at_most - 1:,} bytes")
            client.retrbinary(f"RETR {path}", content.extend, _BLOCK)
        return bytes(content)

    def write(self, path: str, content: bytes) -> None:
        with self._on(path) as client:
            client.storbinary(f"STOR {path}", io.BytesIO(content), _BLOCK)

    def make_folder(self, path: str) -> None:
        with self._on(path) as client:
            client.mkd(path)

    def rename(self, old: str, new: str) -> None:
        with self._on(new) as client:
            client.rename(old, new)

    def remove_file(self, path: str) -> None:
        with self._on(path) as client:
            client.delete(path)

    def remove_folder(self, path: str) -> None:
        with self._on(path) as client:
            client.rmd(path)

    def cut_off(self) -> None:
        if self._client:
            hang_up(self._client.sock, self._client.data)

    def close(self) -> None:
        if self._client and self._client.sock:
            with suppress(*ftplib.all_errors):
                self._client.quit()
            self._client.close()

    @contextmanager
    def _on(self, path: str) -> Iterator[_Client]:
        assert self._client
        with declining(path, ftplib.error_perm, ftplib.error_temp):
            yield self._client
