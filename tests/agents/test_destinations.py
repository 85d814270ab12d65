"""Agents that would overwrite each other's records have equal destinations, and no others."""

from pathlib import Path

import pytest
from zope import schema

from pushsync_plugin.agents import AgentContext
from pushsync_plugin.agents.http import HttpBatchAgent, IHttpBatchSettings
from pushsync_plugin.agents.registry import load_agent_type
from pushsync_plugin.settings import resolve_settings

HOOK = {"url": "https://example.org/hook"}
BROKER = {"url": "amqp://example.org", "queue": "talks"}
INVENIO = {"url": "https://example.org"}


def destination(kind, stored, name="first"):
    agent_type = load_agent_type(kind) if isinstance(kind, str) else kind
    settings = resolve_settings(agent_type.schema, stored)
    return agent_type.destination(settings, AgentContext(name, Path("/data")))


@pytest.mark.parametrize(
    ("kind", "first", "changed"),
    [
        ("webhook", HOOK, {"url": "HTTPS://Example.ORG.:443/hook/"}),
        ("webhook", HOOK, {"url": "http://example.org/%68ook#top"}),
        ("webhook", HOOK, {"under": ("cat",), "secret": "s", "proxy": "p:1", "ca_file": "/ca"}),
        ("webhook", {"url": "http://localhost:9?a=1&b=2"}, {"url": "http://127.0.0.1:9/?b=2&a=1"}),
        ("citadel", HOOK, {"token": "t", "file_extensions": ("pdf",), "max_file_size": 1}),
        ("invenio", INVENIO, {"url": "https://example.org/batchuploader/robotupload/"}),
        ("invenio", INVENIO, {"collection": "OTHER", "key_pattern": ("{key}",)}),
        ("amqp", BROKER, {"url": "amqps://EXAMPLE.org:5671/%2F", "routing_key": "unused"}),
        ("sqlite", {}, {"path": "/data/x/../first.sqlite"}),
    ],
)
def test_one_receiver_has_one_destination(kind, first, changed):
    assert destination(kind, first) == destination(kind, first | changed, "second")


@pytest.mark.parametrize(
    ("kind", "first", "changed"),
    [
        ("webhook", HOOK, {"url": "https://example.org/Hook"}),
        ("webhook", HOOK, {"url": "https://example.org:8443/hook"}),
        ("webhook", {"url": "http://example.org?to=a"}, {"url": "http://example.org?to=b"}),
        ("invenio", INVENIO, {"key_pattern": ("B.{key}",)}),
        ("amqp", BROKER, {"queue": "other"}),
        ("amqp", BROKER, {"url": "amqp://example.org/other"}),
        ("sqlite", {}, {}),
        ("filedrop", {"path": "/drop"}, {}),
        ("filedrop", {"url": "sftp://example.org/drop"}, {}),
    ],
)
def test_agents_that_keep_apart_have_two(kind, first, changed):
    assert destination(kind, first) != destination(kind, first | changed, "second")


def test_a_place_on_this_machine_is_a_path():
    assert destination("sqlite", {}) == Path("/data/first.sqlite")
    assert destination("filedrop", {"path": "/data/drop"}).is_relative_to("/data/drop")


def test_a_destination_holds_no_secret():
    stored = {
        "url": "https://example.org/?token=hunter2",
        "proxy": "u:hunter2@p",
        "token": "hunter2",
    }
    assert "hunter2" not in destination("webhook", stored)


def test_an_add_on_is_told_apart_by_its_own_settings():
    class ITableSettings(IHttpBatchSettings):
        table = schema.TextLine(title="Table")

    class TableAgent(HttpBatchAgent):
        schema = ITableSettings

    assert destination(TableAgent, HOOK | {"table": "a"}) == "example.org/hook a"
