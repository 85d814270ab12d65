"""Run with the code of format 1 on the path: leaves work undone everywhere, or edits later."""

import sys
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

from ZODB import DB

from pushsync_plugin.cycle import cycle
from pushsync_plugin.processing import register_processor
from tests.memory_host import MemoryHost
from tests.processing.processors import Copier


def leave_work_everywhere(host):
    manager = host.manager
    register_processor("copier", Copier)
    manager.enable()
    host.category("layoffs", read=["group:staff"])
    host.put("public", "layoffs", read=["anonymous"])
    for key in ("plain", "in doubt", "in the log", "in a lane", "asked for"):
        host.put(key)
    manager.add_agent("chain", "processors", principal="everything", settings={"chain": "copier"})
    manager.run("chain")
    manager.add_agent("all", "sqlite", principal="everything", settings={"batch": 1})
    manager.add_agent("later", "sqlite")
    for name in ("all", "later"):
        manager.run(name)
    manager.remove_agent("later")
    manager.add_agent("later", "sqlite", from_now=True)
    manager.run("later")
    manager.rebuild("all")
    manager.run("all", limit=2)
    host.change("in doubt", description="Edited")
    with (
        patch.object(cycle, "start_delivery", side_effect=KeyboardInterrupt),
        suppress(KeyboardInterrupt),
    ):
        manager.run("all")
    host.delete("in the log")
    manager.run("chain")
    host.protect("in a lane", [])
    host.silent = True
    host.change("asked for", description="Unannounced")
    manager.retry("all", ["asked for"])
    manager.request_audit("all")


def edit_and_try_to_run(host):
    host.delete("plain")
    host.manager.run("all")


if __name__ == "__main__":
    folder = Path(sys.argv[2])
    host = MemoryHost(folder / "data", DB(str(folder / "Data.fs")))
    try:
        globals()[sys.argv[1]](host)
    finally:
        host.close()
