"""The most memory that an export of 1 MB records takes, with each agent in a process of its own."""

import re
import subprocess
import sys
import time
from contextlib import contextmanager, nullcontext
from itertools import cycle, islice
from pathlib import Path

from benchmarks._sites import Sink, programme, sample_site
from benchmarks.table import Row
from pushsync_plugin.agents.registry import agent_type_names
from tests.receivers.citadel import CitadelProcess
from tests.receivers.invenio import Invenio
from tests.receivers.opensearch import OpenSearch
from tests.receivers.rabbitmq import RabbitMQ
from tests.receivers.solr import Solr

RECORD_SIZE = 1_000_000
MOST_MEGABYTES = 300
# The figure of getrusage would include the memory of the process that started this one.
_EXPORT = """
import pathlib, sys
from pushsync_plugin.demo.host import open_host

host = open_host(sys.argv[1])
sent = host.manager.run(sys.argv[2]).sent
host.close()
kibibytes = pathlib.Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
print(sent, int(kibibytes) * 1024 / 1e6)
"""


def measure(scale, agent_types=None):
    count = max(30, int(600 * scale))
    with sample_site(0) as host:
        _add_long_talks(host, count)
        receivers = _receivers(host.folder)
        for name in agent_types or agent_type_names():
            with receivers[name]() as settings:
                host.manager.add_agent(name, name, settings=settings)
                sent, peak, own = _export(host, name)
                assert sent >= count, f"{name} sent only {sent:g} records."
                host.manager.remove_agent(name)
            work = f"{name}: megabytes of memory for an export"
            detail = f"{count} records of 1 MB; {own:.0f} MB without files that are mapped"
            yield Row(work, "", peak, MOST_MEGABYTES, False, detail)


def _export(host, name):
    """How many were sent, and the peak in megabytes with and without mapped files."""
    command, own = [sys.executable, "-c", _EXPORT, host.folder, name], 0
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            own = max([own, *map(int, re.findall(r"RssAnon:\s*(\d+)", status))])
            time.sleep(0.02)
        assert process.returncode == 0, f"The export of {name} failed."
        return *map(float, process.stdout.read().split()), own * 1024 / 1e6


def _add_long_talks(host, count):
    abstracts = [entry["description"] for entry in programme(2000) if "description" in entry]
    for number in range(count):
        text = " ".join(islice(cycle(abstracts), number, number + 5000))[:RECORD_SIZE]
        talk = {"key": f"long{number}", "type": "contribution", "parent": "e0", "title": "Long"}
        host.edit(lambda editor, talk=talk | {"text": text}: editor.put_all([talk]))


def _receivers(folder):
    """For each type of agent, what starts its receiver and gives the settings that reach it."""
    return {
        "amqp": _queue,
        "citadel": lambda: _served(CitadelProcess()),
        "filedrop": lambda: nullcontext({"path": folder / "drop"}),
        "invenio": _invenio,
        "opensearch": lambda: _served(OpenSearch(heap="1g"), index="site"),
        "processors": lambda: nullcontext({"chain": "language"}),
        "solr": lambda: _served(Solr(heap="1g"), index="site"),
        "sqlite": lambda: nullcontext({}),
        "tantivy": lambda: nullcontext({}),
        "webhook": lambda: _served(Sink()),
    }


@contextmanager
def _served(server, **more):
    with server:
        yield getattr(server, "settings", {"url": server.url}) | more


@contextmanager
def _queue():
    with RabbitMQ() as broker, broker.channel() as channel:
        channel.queue_declare("talks", durable=True, auto_delete=False)
        yield broker.settings | {"queue": "talks"}


@contextmanager
def _invenio():
    with Invenio() as invenio:
        invenio.canned = 200, "[INFO] It is queued."
        yield invenio.settings
