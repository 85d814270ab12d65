import pytest

from tests.cluster import Cluster, Redis
from tests.distributed import site


@pytest.fixture
def host(tmp_path):
    """The sample site on ZEO, with twenty talks."""
    host = site.create(tmp_path).extensions["pushsync"]
    host.manager.enable()
    talks = [{"key": f"t{n}", "type": "contribution", "title": f"Talk {n}"} for n in range(20)]
    host.edit(lambda editor: editor.put_all(talks))
    yield host
    host.close()


@pytest.fixture
def broker():
    with Redis() as broker:
        yield broker


@pytest.fixture
def cluster(host, broker, tmp_path):
    with Cluster(site.SPEC, broker.login_url, SITE_FOLDER=str(tmp_path)) as cluster:
        yield cluster
