from concurrent.futures import ThreadPoolExecutor
from io import BytesIO

import pytest

from pushsync_plugin.distributed import workers
from pushsync_plugin.processing import sandbox
from pushsync_plugin.processing.storage import ChainStorage
from tests.waiting import eventually

pytestmark = pytest.mark.outside


def test_a_backfill_survives_a_dead_worker_and_a_crashing_processor(
    host, cluster, tmp_path, monkeypatch
):
    monkeypatch.setattr(workers, "SILENCE", 2.5)
    monkeypatch.delattr(sandbox, "run")  # So nothing can be processed here.
    mark = tmp_path / "stalled"
    contents = {f"t{n}": f"Text {n}" for n in range(20)} | {"t3": f"stall {mark}", "t4": "crash"}
    for key, content in contents.items():
        host.edit(
            lambda editor, k=key, c=content: editor.attach(k, "f", "a/b", BytesIO(c.encode()))
        )
    settings = {"chain": "transcriber", "run_on": "celery", "timeout": 8}
    host.manager.add_agent("chain", "processors", settings=settings)
    started = cluster.start_workers(2)
    with ThreadPoolExecutor() as threads:
        run = threads.submit(host.manager.run, "chain")
        stalled = int(eventually(lambda: mark.exists() and mark.read_text()))
        next(worker for worker in started if worker.owns(stalled)).kill()

    assert not run.result().error
    [failure] = host.manager.failed("chain")
    assert (failure.key, "crashed" in failure.reason) == ("t4", True)
    texts = {key: record.text for key, record in ChainStorage(host, "").load(contents).items()}
    assert texts == contents | {"t4": ""}
    assert "A worker answered" in host.manager.test_agent("chain")
