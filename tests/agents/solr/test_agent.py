import socket
from contextlib import contextmanager

import pytest

from pushsync_plugin.agents.solr import SolrAgent
from pushsync_plugin.testing import AgentConformance, Receiver
from tests.receivers.hostile import relay, serving

pytestmark = pytest.mark.outside


class BehindProxy(Receiver):
    def __init__(self, server, index):
        self.server, self.index = server, index
        self.is_down = self.loses_replies = False

    def converse(self, sock):
        if self.is_down:
            return sock.shutdown(socket.SHUT_RDWR)
        return relay(sock, self.server.address, self.loses)

    def loses(self, request):
        return self.loses_replies and b"softCommit" in request

    def holdings(self):
        return [(key, each["title"]) for key, each in self.server.search(self.index).items()]

    @contextmanager
    def outage(self):
        self.is_down = True
        yield
        self.is_down = False

    @contextmanager
    def losing_replies(self):
        self.loses_replies = True
        yield
        self.loses_replies = False


class TestSolr(AgentConformance):
    agent_type = SolrAgent
    can_refuse = False

    @pytest.fixture
    def receiver(self, server, index):
        receiver = BehindProxy(server, index)
        with serving(receiver.converse) as address:
            receiver.settings = {"url": f"http://{address}/solr", "index": index}
            yield receiver
