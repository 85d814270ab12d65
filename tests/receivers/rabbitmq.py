"""A real RabbitMQ from Debian, installed on first use and started on free loopback ports.

with RabbitMQ() as broker:
    Celery(broker=broker.login_url)
"""

import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

import amqp

from tests.receivers.debian import free_ports, unpack

_ERLANG = "base crypto eldap inets mnesia os-mon parsetools public-key runtime-tools ssl syntax-tools tools xmerl"  # noqa: E501
_CONFIGURATION = """
listeners.tcp.1 = 127.0.0.1:{port}
default_user = {username}
default_pass = {password}
disk_free_limit.absolute = 1MB
max_message_size = {largest}
log.console = true
log.file = false
"""
_TLS = """
listeners.ssl.1 = 127.0.0.1:{port}
ssl_options.certfile = {pem}
ssl_options.keyfile = {pem}
ssl_options.verify = verify_none
"""
_ERLANG_OPTIONS = "+S 2 +sbwt none +sbwtdcpu none +sbwtdio none"
_LOOPBACK_ONLY = "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}"


class RabbitMQ:
    """Runs within a `with` block. `certificate` is a PEM file, with its key, for `tls_url`."""

    username, password = "pushsync", "broker-password"
    largest_message = 4_000_000

    def __init__(self, certificate=None):
        self._certificate = certificate
        self._processes = []

    def __enter__(self):
        root = unpack("rabbitmq-server", [f"erlang-{part}" for part in _ERLANG.split()])
        self._scripts = next(root.glob("usr/lib/rabbitmq/lib/rabbitmq_server-*/sbin"))
        self._home = home = Path(tempfile.mkdtemp(prefix="pushsync-rabbitmq-"))
        self.port, tls_port, names_port, cluster_port = free_ports(4)
        self.url = f"amqp://127.0.0.1:{self.port}"
        self.tls_url = f"amqps://127.0.0.1:{tls_port}"
        self.login_url = f"amqp://{self.username}:{self.password}@127.0.0.1:{self.port}//"
        login = {"username": self.username, "password": self.password}
        self.settings = {"url": self.url} | login
        text = _CONFIGURATION.format(port=self.port, largest=self.largest_message, **login)
        if self._certificate:
            text += _TLS.format(port=tls_port, pem=self._certificate)
        (home / "rabbitmq.conf").write_text(text)
        self._environment = {
            "PATH": "/usr/bin:/bin",
            "HOME": str(home),
            "LANG": "C.UTF-8",
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(names_port),
            "RABBITMQ_NODENAME": "pushsync@localhost",
            "RABBITMQ_DIST_PORT": str(cluster_port),
            "RABBITMQ_CONFIG_FILE": str(home / "rabbitmq.conf"),
            "RABBITMQ_CONF_ENV_FILE": str(home / "rabbitmq-env.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(home / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(home / "data"),
            "RABBITMQ_LOG_BASE": str(home / "logs"),
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": f"{_ERLANG_OPTIONS} {_LOOPBACK_ONLY}",
            "RABBITMQ_CTL_ERL_ARGS": f"{_ERLANG_OPTIONS} {_LOOPBACK_ONLY}",
        }
        try:
            self._spawn("epmd")
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error):
        while self._processes:
            self.kill()
        shutil.rmtree(self._home)

    def start(self):
        server, deadline = self._spawn(self._scripts / "rabbitmq-server"), time.monotonic() + 180
        while True:
            try:
                with self.channel():
                    return
            except (OSError, amqp.AMQPError):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError((self._home / "output").read_text()[-3000:]) from None
                time.sleep(0.2)

    def kill(self):
        """End the broker as a crash would. `start` brings it back with its data."""
        process = self._processes.pop()
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def save_declarations(self):
        """A queue that was declared a moment before a crash can be lost, durable or not."""
        self.control("eval", "mnesia:sync_log(), mnesia:dump_log().")

    def control(self, *arguments):
        command = [self._scripts / "rabbitmqctl", "-q", *arguments]
        return subprocess.check_output(command, env=self._environment, text=True)

    @contextmanager
    def channel(self):
        address = f"127.0.0.1:{self.port}"
        with closing(amqp.Connection(address, self.username, self.password)) as connection:
            connection.connect()
            yield connection.channel()

    def _spawn(self, program):
        with (self._home / "output").open("a") as output:
            process = subprocess.Popen(
                [program],
                cwd=self._home,
                env=self._environment,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self._processes.append(process)
        return process


def take(channel, queue):
    """Empty a queue, and give its messages' bodies."""
    messages = iter(lambda: channel.basic_get(queue, no_ack=True), None)
    return [json.loads(message.body) for message in messages]
