import base64
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from pushsync_plugin.distributed import celery_workers, workers
from pushsync_plugin.errors import PushSyncError, UsageError
from tests.cluster import Cluster, Redis
from tests.distributed import site
from tests.receivers.debian import free_ports
from tests.receivers.ftp import certify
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


def test_the_same_holds_on_rabbitmq_over_tls_with_quorum_queues(host, tmp_path, monkeypatch):
    authority, certificate = certify(tmp_path)
    monkeypatch.setenv("SSL_CERT_FILE", str(authority))
    with RabbitMQ(certificate) as broker:
        broker.control("add_vhost", "site", "--default-queue-type", "quorum")
        broker.control("set_permissions", "-p", "site", broker.username, ".*", ".*", ".*")
        url = broker.tls_url.replace("//", f"//{broker.username}:{broker.password}@") + "/site"
        is_refused_under_another_name(host, url, monkeypatch)
        with Cluster(site.SPEC, url, SITE_FOLDER=str(tmp_path)) as cluster:
            lose_a_worker_in_mid_call(host, cluster, tmp_path / "stalled")
        assert "quorum" in broker.control("list_queues", "-p", "site", "type")


def is_refused_under_another_name(host, url, monkeypatch):
    monkeypatch.setenv("PUSHSYNC_BROKER", url.replace("127.0.0.1", "localhost"))
    with pytest.raises(PushSyncError, match="mismatch"):
        celery_workers(host).call(site.title_of, {"key": "t1"}, patience=1)


def test_redis_over_tls_must_show_a_certificate_for_its_name(host, tmp_path, monkeypatch):
    authority, certificate = certify(tmp_path)
    [port] = free_ports(1)
    files = f"--tls-cert-file {certificate} --tls-key-file {certificate}"
    with Redis(f"--tls-port {port} --tls-auth-clients no {files}"):
        url = f"rediss://:broker-password@127.0.0.1:{port}/0"
        for address, cause in [
            (url, "certificate verify failed"),
            (f"{url}?ssl_ca_certs={authority}", "No Celery worker"),
            (f"{url}?ssl_cert_reqs=none", "No Celery worker"),
        ]:
            monkeypatch.setenv("PUSHSYNC_BROKER", address)
            with pytest.raises(PushSyncError, match=cause):
                celery_workers(host).call(site.title_of, {"key": "t1"}, patience=0.1)
        as_documented = f"{url}?ssl_cert_reqs=required&ssl_ca_certs={authority}"
        is_refused_under_another_name(host, as_documented, monkeypatch)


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
