from secrets import token_hex

import pytest

from tests.receivers.solr import Solr


@pytest.fixture(scope="package")
def standalone():
    with Solr() as server:
        yield server


@pytest.fixture(scope="package")
def cloud():
    with Solr(cloud=True) as server:
        yield server


@pytest.fixture(params=["standalone", "cloud"])
def server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def index():
    return f"site.{token_hex(4)}"
