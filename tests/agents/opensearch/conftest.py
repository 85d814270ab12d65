from contextlib import ExitStack, closing
from secrets import token_hex

import pytest

from pushsync_plugin.agents.opensearch import OpenSearchAgent
from pushsync_plugin.testing.sender import Sender
from tests.receivers.opensearch import OpenSearch


@pytest.fixture(scope="package")
def server():
    with OpenSearch() as server:
        yield server


@pytest.fixture
def index():
    return f"site.{token_hex(4)}"


@pytest.fixture
def sender_with(index, tmp_path):
    with ExitStack() as stack:
        yield lambda **typed: stack.enter_context(
            closing(Sender(OpenSearchAgent, {"index": index} | typed, tmp_path))
        )


@pytest.fixture
def sender(server, sender_with):
    return sender_with(url=server.url)
