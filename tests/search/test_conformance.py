"""The embedded engine passes both shipped suites."""

from contextlib import contextmanager

import orjson
import pytest

from pushsync_plugin import testing
from pushsync_plugin.agents.tantivy import TantivyAgent
from pushsync_plugin.agents.tantivy.folder import AgentFolder
from pushsync_plugin.agents.tantivy.reading import held_in


class Folder(testing.Receiver):
    settings = {}

    def __init__(self, path):
        self.path = path

    def content(self, key):
        return [orjson.loads(held.payload) for held in held_in(AgentFolder(self.path).current())]

    def holdings(self):
        return [(document["key"], document["title"]) for document in self.content(None)]

    @contextmanager
    def outage(self):
        aside = self.path.rename(self.path.with_suffix(".aside"))
        self.path.write_text("A file in the folder's place.")
        yield
        self.path.unlink()
        aside.rename(self.path)


class Embedded:
    agent_type = TantivyAgent

    @pytest.fixture
    def receiver(self, tmp_path):
        return Folder(tmp_path / "conformance.tantivy")


class TestAgent(Embedded, testing.AgentConformance):
    can_refuse = can_lose_replies = False


class TestEngine(Embedded, testing.EngineConformance):
    pass
