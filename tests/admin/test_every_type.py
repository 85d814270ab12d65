"""The form of each type of agent, against its receiver.

Those of amqp, opensearch and solr are tested beside the other tests of their servers.
"""

import pytest

from tests.admin.client import add_through_the_form
from tests.receivers import ftp
from tests.receivers.citadel import Citadel
from tests.receivers.invenio import Invenio
from tests.receivers.pipeline import Pipeline
from tests.receivers.webhook import WebhookReceiver


@pytest.mark.parametrize("agent_type", ["sqlite", "tantivy"])
def test_an_index_on_this_machine(host, agent_type):
    assert add_through_the_form(host, agent_type, {}).sent == 1
    assert not host.manager.audit("mine").differences


def test_webhook(host):
    with WebhookReceiver() as hook:
        add_through_the_form(host, "webhook", hook.settings)
        assert list(hook.records) == ["talk"]


def test_invenio(host):
    with Invenio() as invenio:
        add_through_the_form(host, "invenio", invenio.settings)
        invenio.catch_up()
        assert invenio.holdings() == [("talk", "talk")]


def test_citadel(host):
    with Citadel() as citadel:
        add_through_the_form(host, "citadel", citadel.settings)
        assert len(citadel.search()) == 1


def test_filedrop(host, tmp_path):
    (root := tmp_path / "drop").mkdir()
    with ftp.pyftpdlib(root) as settings:
        add_through_the_form(host, "filedrop", settings)
    pipeline = Pipeline(root, settings)
    pipeline.catch_up()
    assert list(pipeline.holdings()) == [("talk", "talk")]


def test_processors(host):
    host.put("paper", text="These are the minutes of the meeting that was held on Monday.")
    assert add_through_the_form(host, "processors", {"chain": "language"}).sent >= 1
