"""What a backfill of languages costs as the site grows, and what its results cost an export."""

import tempfile
import time
from contextlib import closing
from pathlib import Path

from ZODB import DB
from ZODB.FileStorage import FileStorage

from benchmarks.table import Row
from pushsync_plugin.demo.app import create_app

TEXT = "How we keep the search engine in step with the site, and what went wrong on the way. " * 5


def measure(scale):
    size = max(int(2_000 * scale), 100)
    _site_of(10)  # Starts the child processes, which load the model.
    small, large = _site_of(size // 10), _site_of(size)
    yield Row(
        f"Backfill with write-back, time a record among {size:,}",
        f"among {size // 10:,}",
        large["chain"] / small["chain"],
        1.5,
        at_least=False,
        detail=f"{1 / large['chain']:,.0f} records a second",
    )
    yield Row(
        f"Export of {size:,} records that all have a result",
        "the same site with no chain",
        large["after"] / large["before"],
        None,
        at_least=False,
    )


def _site_of(size):
    """Seconds a record for each agent's first cycle."""
    talk = {"type": "contribution", "title": "A talk", "description": TEXT}
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(DB(FileStorage(f"{folder}/Data.fs", blob_dir=f"{folder}/blobs"))) as db,
    ):
        host = create_app(db, Path(folder)).extensions["pushsync"]
        host.edit(lambda editor: editor.put_all(talk | {"key": f"t{n}"} for n in range(size)))
        host.manager.enable()
        seconds = {}
        for name, kind in (("before", "sqlite"), ("chain", "processors"), ("after", "sqlite")):
            host.manager.add_agent(name, kind)
            db.cacheMinimize()
            began = time.perf_counter()
            assert host.manager.run(name).sent == size
            seconds[name] = (time.perf_counter() - began) / size
        return seconds
