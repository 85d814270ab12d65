import subprocess
import sys

import pytest
from click.testing import CliRunner

from pushsync_plugin.cli import commands_for
from tests.memory_host import MemoryHost
from tests.receivers.debian import free_ports


@pytest.mark.parametrize(
    ("broker", "status", "cause"),
    [
        ("", 2, "Set PUSHSYNC_BROKER"),
        ("127.0.0.1:{port}", 2, "must be a Redis or RabbitMQ address"),
        ("redis://:hunter2@127.0.0.1:port/0", 2, "must be a Redis or RabbitMQ address"),
        ("redis://:hunter2@127.0.0.1:{port}/first", 2, "must be a number"),
        (" redis://:hunter2@127.0.0.1:{port}/0\n", 1, "Cannot use the broker"),
        ("amqp://me:hunter2@127.0.0.1:{port}//", 1, "Cannot use the broker"),
    ],
)
def test_a_wrong_broker_gets_one_line_without_its_password(tmp_path, broker, status, cause):
    environment = {"PUSHSYNC_BROKER": broker.format(port=free_ports(1)[0])}
    commands = commands_for(lambda: MemoryHost(tmp_path))
    result = CliRunner().invoke(commands, ["celery", "ping"], env=environment)
    assert (result.exit_code, result.output.count("\n")) == (status, 1)
    assert cause in result.output
    assert "hunter2" not in result.output


def test_a_worker_for_no_site_ends_at_once(tmp_path):
    command = [
        sys.executable,
        "-m",
        "pushsync_plugin",
        f"--host=demo:{tmp_path}",
        "celery",
        "worker",
    ]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "No sample site" in result.stderr
