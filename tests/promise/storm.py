"""Real processes through ZEO: eight editors, two competing workers, and everything that kills.

Run `python -m tests.promise.storm` for the long form.
"""

import multiprocessing
import os
import random
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import click
from transaction.interfaces import TransientError

from pushsync_plugin.demo.database import open_database
from pushsync_plugin.demo.host import open_host
from pushsync_plugin.demo.model import install
from tests.promise.editors import PRINCIPALS, bars, edit_in_rounds
from tests.promise.model import as_viewed
from tests.receivers.webhook import WebhookReceiver
from tests.waiting import eventually

EDITORS = 8
SETTINGS = {"every": 0.1, "timeout": 1, "batch": 20}
SETTLING_TIME = 5


class Storm:
    def __init__(self, folder, stack):
        self.folder, self.stack = folder, stack
        self.random = random.Random(0)
        self.figures = Counter(lost=0, leaked=0, editor_conflicts=0, unclean_exits=0)
        db = open_database(folder)
        install(db)
        self.host = open_host(str(folder))
        db.close()
        stack.callback(self.host.close)
        self.host.edit(lambda editor: editor.set_members("everyone", ["u"]))
        self.receivers = {}
        self.enable()
        self.log = stack.enter_context((folder / "workers.log").open("w"))
        self.workers = [self.start_worker() for _ in range(2)]
        stack.callback(lambda: [(each.kill(), each.wait()) for each in self.workers])
        spawn = multiprocessing.get_context("spawn")
        self.going, self.edits, self.pipes = spawn.Event(), spawn.Value("q"), []
        for number in range(EDITORS):
            pipe, theirs = spawn.Pipe()
            arguments = (number, str(folder), theirs, self.going, self.edits)
            editor = spawn.Process(target=edit_in_rounds, args=arguments, daemon=True)
            editor.start()
            theirs.close()
            stack.callback(editor.join)
            stack.callback(editor.kill)
            self.pipes.append(pipe)
        for pipe in self.pipes:
            pipe.recv()

    def round(self, edits, kills, upheavals):
        """Edit under faults, then let the workers drain, and compare with the editors' models."""
        start = self.edits.value
        self.going.set()
        for pipe in self.pipes:
            pipe.send(True)
        faults = [self.kill] * kills + [self.freeze] * (kills // 2) + upheavals
        self.random.shuffle(faults)
        for number, fault in enumerate(faults, 1):
            due = start + edits * number / len(faults)
            eventually(lambda due=due: self.edits.value >= due, patience=300)
            fault()
            self.figures[fault.__name__] += 1
        self.going.clear()
        reports = [pipe.recv() for pipe in self.pipes]
        for pause in (SETTLING_TIME + 1, 0):
            eventually(self.is_drained, patience=300)
            time.sleep(pause)
        for who, receiver in self.receivers.items():
            wanted = {key: seen for views, _ in reports for key, seen in views[who].items()}
            held = {key: as_viewed(record) for key, record in receiver.records.items()}
            self.figures["lost"] += len(wanted.items() - held.items())
            self.figures["leaked"] += len(held.keys() - wanted.keys())
            self.figures["records_compared"] += len(wanted)
        self.count_leaks()
        self.figures["editor_conflicts"] = sum(conflicts for _, conflicts in reports)
        self.figures["edits"] = self.edits.value

    def end(self):
        for worker in self.workers:
            worker.terminate()
            self.figures["unclean_exits"] += worker.wait(60) != 0

    def count_leaks(self):
        for who, receiver in self.receivers.items():
            while receiver.batches:
                for entry in receiver.batches.pop()["data"]:
                    self.figures["changes_sent"] += 1
                    if record := entry.get("record"):
                        titles = [record["title"], *(each["title"] for each in record["path"])]
                        self.figures["leaked"] += any(bars(title, who) for title in titles)

    def is_drained(self):
        return all(status.state == "idle" for status in self.host.manager.status())

    def start_worker(self):
        command = [
            sys.executable,
            "-m",
            "pushsync_plugin",
            "--host",
            f"demo:{self.folder}",
            "worker",
        ]
        return subprocess.Popen(command, stdout=self.log, stderr=self.log)

    def busy_worker(self):
        """The index of a worker that holds a lease just now, so that a fault hits a cycle."""

        def holder():
            with self.host.transaction() as connection:
                leases = [a.state.lease for a in connection.root()["pushsync"].agents.values()]
                holders = {lease.process[1] for lease in leases if lease.token}
            return [i for i, worker in enumerate(self.workers) if worker.pid in holders]

        index = self.random.choice(eventually(holder, patience=300))
        time.sleep(self.random.uniform(0, 0.05))
        return index

    def kill(self):
        index = self.busy_worker()
        self.workers[index].kill()
        self.workers[index].wait()
        self.workers[index] = self.start_worker()

    def freeze(self):
        worker = self.workers[self.busy_worker()]
        worker.send_signal(signal.SIGSTOP)
        time.sleep(self.random.choice([0.3, 2.5]))  # The longer one outlasts its lease.
        worker.send_signal(signal.SIGCONT)

    def restart_zeo(self):
        # A process that is just starting says so and ends, which would count as an unclean exit.
        started = len(self.workers) + self.figures["kill"]
        eventually(lambda: Path(self.log.name).read_text().count("worker is running") == started)
        with socket.socket(socket.AF_UNIX) as probe:
            probe.connect(str(self.host.db.storage._attendance.address))
            credentials = probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        os.kill(struct.unpack("3i", credentials)[0], signal.SIGKILL)
        time.sleep(0.5)
        eventually(self.answers)

    def answers(self):
        with suppress(TransientError):
            return self.host.manager.enabled

    def pack(self):
        self.host.db.pack()

    def disable_and_enable(self):
        self.host.manager.disable()
        self.count_leaks()
        self.enable()

    def enable(self):
        self.host.manager.enable()
        for number, who in enumerate(PRINCIPALS):
            # It takes no notice of versions, which is the harder case.
            receiver = self.receivers[who] = self.stack.enter_context(WebhookReceiver())
            settings = receiver.settings | SETTINGS
            self.host.manager.add_agent(
                f"agent{number}", "webhook", principal=who, settings=settings
            )


def weather(folder, rounds, edits, kills):
    with ExitStack() as stack:
        storm = Storm(folder, stack)
        for number in range(rounds):
            upheavals = [storm.restart_zeo, storm.pack]
            if number % 4 == 0:
                upheavals.append(storm.disable_and_enable)
            storm.round(edits // rounds, kills // rounds, upheavals)
        storm.end()
        return storm.figures


def is_kept(figures):
    return not any(
        figures[name] for name in ("lost", "leaked", "editor_conflicts", "unclean_exits")
    )


@click.command()
@click.option("--rounds", default=20)
@click.option("--edits", default=100_000)
@click.option("--kills", default=200)
def main(rounds, edits, kills):
    with tempfile.TemporaryDirectory() as folder:
        figures = weather(Path(folder), rounds, edits, kills)
        if not is_kept(figures):
            click.echo(Path(folder, "workers.log").read_text()[-5000:])
    for name, figure in sorted(figures.items()):
        click.echo(f"{name.replace('_', ' ')}: {figure:,}")
    sys.exit(0 if is_kept(figures) else 1)


if __name__ == "__main__":
    main()
