"""The agent's folder: one index that is searched, and during a rebuild a second beside it."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import orjson
from tantivy import Index
from xxhash import xxh3_64_hexdigest

from pushsync_plugin.agents.tantivy.schema import schema
from pushsync_plugin.errors import ReceiverError
from pushsync_plugin.fulltext.entries import LAYOUT

_FIRST = "index-first"


class Label(NamedTuple):
    """What is kept beside an index, since Tantivy's own files have no place for it."""

    identity: str
    layout: int
    version: int


@dataclass(frozen=True)
class IndexFolder:
    path: Path

    @property
    def lock(self) -> Path:
        """It lies outside, so that it also guards the making of the index."""
        return self.path.with_name(f"lock-{self.path.name}")

    def label(self) -> Label | None:
        """None if the index is not there, or not whole."""
        try:
            return Label(*orjson.loads((self.path / "label.json").read_bytes()))
        except (FileNotFoundError, orjson.JSONDecodeError):
            return None

    def relabel(self, label: Label) -> None:
        _replace(self.path / "label.json", orjson.dumps(list(label)))

    def create(self) -> Label:
        """Start anew, under a new identity. The label comes last, and so vouches for the rest."""
        self.remove()
        self.path.mkdir(mode=0o700)
        Index(schema(), str(self.path))
        self.relabel(label := Label(secrets.token_hex(16), LAYOUT, 0))
        return label

    def open(self) -> Index:
        index = Index.open(str(self.path))
        index.config_reader("manual")  # The other way needs a thread, which no fork inherits.
        return index

    def remove(self) -> None:
        (self.path / "label.json").unlink(missing_ok=True)
        if self.path.exists():
            shutil.rmtree(self.path)


@dataclass(frozen=True)
class AgentFolder:
    path: Path

    def prepare(self) -> None:
        """It holds every private record, so other accounts get no way in."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.mkdir(mode=0o700, exist_ok=True)
        if self.path.stat().st_mode & 0o077:
            self.path.chmod(0o700)

    def current(self) -> IndexFolder:
        try:
            return IndexFolder(self.path / ((self.path / "current").read_text() or _FIRST))
        except FileNotFoundError:
            return IndexFolder(self.path / _FIRST)

    def rebuild(self, token: str) -> IndexFolder:
        return IndexFolder(self.path / f"index-{xxh3_64_hexdigest(token.encode())}")

    def swap_in(self, index: IndexFolder) -> None:
        _replace(self.path / "current", index.path.name.encode())

    def remove_all_but(self, *kept: IndexFolder) -> None:
        for index in map(IndexFolder, self.path.glob("index-*")):
            if index not in kept:
                index.remove()
                index.lock.unlink(missing_ok=True)

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ReceiverError(f"Cannot use {self.path}: {error.strerror or error}.") from error
        except ValueError as error:  # Tantivy raises nothing else.
            raise ReceiverError(f"Cannot use {self.path}: {error}") from error


def _replace(path: Path, content: bytes) -> None:
    draft = path.with_suffix(".new")
    with draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
