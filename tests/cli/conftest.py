import json
import shlex
import signal

import pytest
from click.testing import CliRunner

from pushsync_plugin.cli import commands_for
from tests.memory_receiver import filled


class CommandLine:
    """Runs a command line in this process, and checks its exit status."""

    def __init__(self, host):
        self._commands = commands_for(lambda: host)

    def __call__(self, line, exits=0, typed=None):
        result = CliRunner().invoke(
            self._commands, shlex.split(line), input=typed, catch_exceptions=False
        )
        assert result.exit_code == exits, result.output
        return result

    def json(self, line, exits=0):
        return json.loads(self(f"{line} --json", exits).stdout)


@pytest.fixture
def pushsync(host):
    """The commands, on a site with a public and a staff talk."""
    host.set_group("staff", ["u"])
    host.category("cat")
    host.put("talk", "cat")
    host.put("minutes", "cat", read=["group:staff"])
    # Commands that run cycles take over these signals.
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    yield CommandLine(host)
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.fixture
def receiver(host, pushsync):
    """The receiver of the anonymous agent "search", which is up to date."""
    return filled(host)
