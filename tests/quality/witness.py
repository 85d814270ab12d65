"""An add-on for real workers: it stalls once in mid-batch, and notes each dataset stage."""

import os
import time
from pathlib import Path

from pushsync_plugin.quality import DatasetCheck, Note


class Witness(DatasetCheck):
    name = title = "witness"

    def notes(self, record):
        mark = Path(os.environ["WITNESS_FOLDER"], "stalled")
        if record.key == "event-00001.50" and not mark.exists():
            mark.write_text(str(os.getpid()))
            time.sleep(300)
        yield Note("all")

    def judge(self, notes):
        with Path(os.environ["WITNESS_FOLDER"], "dataset").open("a") as stages:
            stages.write(f"{len(notes)}\n")
        return ()
