"""A check on real Celery workers, over ZEO and Redis."""

import pytest

from benchmarks.quality import generated_site
from pushsync_plugin.quality import register_check
from pushsync_plugin.quality.report import last_report
from pushsync_plugin.quality.survey import progress_of, run_check, start_check
from tests.cluster import ROOT, Cluster, Redis
from tests.quality.witness import Witness
from tests.waiting import eventually

pytestmark = pytest.mark.outside


def results(host):
    checks = last_report(host, "public").checks
    return [each for each in checks if each.level != "time" and each.name != "witness"]


def test_workers_give_the_same_report_as_threads_though_one_is_killed(tmp_path):
    (info := tmp_path / "witness-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: witness\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[pushsync.checks]\nw = tests.quality.witness:Witness\n")
    environment = {"PYTHONPATH": f"{tmp_path}:{ROOT}", "WITNESS_FOLDER": str(tmp_path)}
    with generated_site(2000) as host:
        run_check(host, "public")
        in_threads = results(host)
        register_check(Witness)
        with (
            Redis() as broker,
            Cluster(f"demo:{host.folder}", broker.login_url, **environment) as c,
        ):
            workers = c.start_workers(2)
            leader, mark = start_check(host, "public"), tmp_path / "stalled"
            stalled = int(eventually(lambda: mark.exists() and mark.read_text()))
            eventually(lambda: progress_of(host, "public").done == 2000)
            assert not (tmp_path / "dataset").exists()
            next(worker for worker in workers if worker.owns(stalled)).kill()
            leader.join()
        assert (tmp_path / "dataset").read_text() == "2000\n"
        assert last_report(host, "public").faults == {}
        assert results(host) == in_threads
