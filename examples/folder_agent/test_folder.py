import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest
from pushsync_folder import FolderAgent

from pushsync_plugin.testing import AgentConformance, Receiver


class Folder(Receiver):
    def __init__(self, path: Path) -> None:
        self.path = path
        self.settings = {"folder": path}
        path.mkdir()

    def holdings(self) -> list[tuple[str, str]]:
        records = [json.loads(file.read_bytes()) for file in self.path.iterdir()]
        return [(record["key"], record["title"]) for record in records]

    def content(self, key: str) -> list[str]:
        return [file.read_text() for file in self.path.iterdir()]

    @contextmanager
    def outage(self) -> Iterator[None]:
        away = self.path.rename(self.path.with_name("away"))
        yield
        away.rename(self.path)


class TestFolderAgent(AgentConformance):
    agent_type = FolderAgent
    can_refuse = can_lose_replies = False

    @pytest.fixture
    def receiver(self, tmp_path: Path) -> Folder:
        return Folder(tmp_path / "records")
