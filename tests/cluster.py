"""A real Redis and real Celery workers, for tests and benchmarks.

with Redis() as broker, Cluster(f"demo:{folder}", broker.login_url) as cluster:
    first, second = cluster.start_workers(2)
    ...  # PUSHSYNC_BROKER is set in this process too.
    first.kill()
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from unittest.mock import patch

import redis

from tests.receivers.debian import free_ports, unpack
from tests.waiting import eventually

ROOT = Path(__file__).parents[1]


class Redis:
    """Debian's Redis on a free loopback port, within a `with` block."""

    def __init__(self, options=""):
        self._options = options.split()

    def __enter__(self):
        if not shutil.which("redis-check-rdb"):
            unpack("redis-server", ["redis-tools"])
        [self._port] = free_ports(1)
        self.login_url = f"redis://:broker-password@127.0.0.1:{self._port}/0"
        self.client = redis.Redis.from_url(self.login_url)
        self.start()
        return self

    def __exit__(self, *error):
        self.kill()

    def start(self):
        # Debian has one program for all of Redis, which acts on the name that it is called by.
        options = f"--bind 127.0.0.1 --port {self._port} --requirepass broker-password --save"
        self._process = subprocess.Popen(
            ["redis-server", *options.split(), "", *self._options],
            executable=shutil.which("redis-check-rdb"),
            stdout=subprocess.DEVNULL,
        )
        eventually(self._answers)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def _answers(self):
        with suppress(redis.ConnectionError):
            return self.client.ping()


class Command:
    """A pushsync command that runs until it is stopped, with its children in one group."""

    def __init__(self, arguments, log, environment):
        self._log = log
        with log.open("w") as output:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "pushsync_plugin", *arguments],
                cwd=ROOT,
                env=os.environ | environment,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    @property
    def output(self):
        return self._log.read_text()

    def wait_for(self, text):
        eventually(lambda: text in self.output or self.process.poll() is not None)
        assert text in self.output, self.output
        return self

    def owns(self, process_id):
        return os.getpgid(process_id) == self.process.pid

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        """End it as the loss of its machine would."""
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()


class Cluster:
    """Starts workers and schedulers for the host `spec`, and kills them when the block ends."""

    def __init__(self, spec, broker_url, **environment):
        self._spec, self._broker_url, self._environment = spec, broker_url, environment
        self._stack = ExitStack()
        self._started = 0

    def __enter__(self):
        self._logs = Path(self._stack.enter_context(tempfile.TemporaryDirectory()))
        self._stack.enter_context(patch.dict(os.environ, PUSHSYNC_BROKER=self._broker_url))
        return self

    def __exit__(self, *error):
        self._stack.close()

    def start_workers(self, count, processes=1):
        workers = [self._start("worker", f"--processes={processes}") for _ in range(count)]
        return [worker.wait_for("worker is ready") for worker in workers]

    def start_scheduler(self):
        return self._start("schedule").wait_for("scheduler is running")

    def _start(self, *arguments):
        self._started += 1
        arguments = ["--host", self._spec, "celery", *arguments]
        command = Command(arguments, self._logs / str(self._started), self._environment)
        self._stack.callback(command.kill)
        return command
