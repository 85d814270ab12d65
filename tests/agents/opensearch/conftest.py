from secrets import token_hex

import pytest

from tests.receivers.opensearch import OpenSearch


@pytest.fixture(scope="package")
def server():
    with OpenSearch() as server:
        yield server


@pytest.fixture
def index():
    return f"site.{token_hex(4)}"
