import base64
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from pushsync_plugin.distributed import celery_workers, workers
from pushsync_plugin.errors import PushSyncError, UsageError
from tests.cluster import Cluster
from tests.distributed import site
from tests.receivers.rabbitmq import RabbitMQ
from tests.waiting import eventually

pytestmark = pytest.mark.outside


@pytest.fixture(autouse=True)
def short_silence(monkeypatch):
    monkeypatch.setattr(workers, "SILENCE", 2.5)


def lose_a_worker_in_mid_call(host, cluster, mark):
    started = cluster.start_workers(2)
    calls = [{"key": f"t{n}", "stall": str(mark) if n == 3 else None} for n in range(20)]
    with ThreadPoolExecutor() as threads:
        results = threads.submit(list, celery_workers(host).map(site.title_of, calls))
        stalled = int(eventually(lambda: mark.exists() and mark.read_text()))
        next(worker for worker in started if worker.owns(stalled)).kill()
    answers = sorted((call["key"], title) for call, title in results.result())
    assert answers == sorted((f"t{n}", f"Talk {n}") for n in range(20))


def test_each_call_is_answered_once_though_a_worker_dies(host, cluster, broker, tmp_path):
    lose_a_worker_in_mid_call(host, cluster, tmp_path / "stalled")
    assert broker.client.keys("*reply*") == []


def test_the_same_holds_on_rabbitmq(host, tmp_path):
    with (
        RabbitMQ() as broker,
        Cluster(site.SPEC, broker.login_url, SITE_FOLDER=str(tmp_path)) as cluster,
    ):
        lose_a_worker_in_mid_call(host, cluster, tmp_path / "stalled")


def test_what_goes_wrong_in_a_worker_reaches_the_caller(host, cluster, monkeypatch):
    [worker] = cluster.start_workers(1)
    remote = celery_workers(host)
    with pytest.raises(UsageError, match='No record "nothing"'):
        remote.call(site.title_of, {"key": "nothing"})
    with pytest.raises(PushSyncError, match=r"does not know .*unmarked"):
        remote.call(site.unmarked, {})
    monkeypatch.setattr(workers, "MOST_DEATHS", 2)
    with pytest.raises(PushSyncError, match="died of the same call"):
        remote.call(site.die, {})
    assert remote.call(site.title_of, {"key": "t1"}) == "Talk 1"
    assert site.documented["count_all"](host, [["t1", "t2"], ["t3", "nothing"]]) == 3
    host.identity = "staging"
    with pytest.raises(PushSyncError, match='took work for "staging"'):
        remote.call(site.title_of, {"key": "t1"})
    assert worker.stop() == 0


def test_the_only_worker_does_not_wait_for_itself(host, cluster):
    cluster.start_workers(1)
    assert celery_workers(host).call(site.titles_of, {"keys": ["t1", "t2"]}) == ["Talk 1", "Talk 2"]


def test_with_no_worker_only_a_window_of_json_is_queued(host, cluster, broker):
    calls = ({"key": f"t{n}"} for n in range(1000))
    with pytest.raises(PushSyncError, match="No Celery worker answered") as raised:
        list(celery_workers(host).map(site.title_of, calls, window=3, patience=3.5))
    assert "broker-password" not in str(raised.value)
    queued = [json.loads(message) for message in broker.client.lrange("pushsync", 0, -1)]
    assert [message["content-type"] for message in queued] == ["application/json"] * 3
    assert json.loads(base64.b64decode(queued[0]["body"]))[0][1] == '{"key":"t2"}'
