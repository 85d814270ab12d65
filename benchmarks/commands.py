"""Each command as typed, start-up included, on a usual site and on sites of other shapes."""

import subprocess
from contextlib import closing
from io import BytesIO
from tempfile import TemporaryDirectory

from benchmarks._running import PUSHSYNC
from benchmarks._sites import TALKS_AN_EVENT, fill, programme
from benchmarks.editing import seconds
from benchmarks.table import Row
from pushsync_plugin.demo.host import open_host

DEPTH = 50
MEMBERS = 50_000
FILES, FILE_SIZE = 20, 50_000_000
WHOLE_SITE = (
    "preview search",
    "run search",
    "audit search",
    "sweep search",
    "rebuild search",
    "check search",
)
SMALL_WORK = (
    "agent list",
    "agent test search",
    "status",
    "runs search",
    "failed search",
    "explain search e0.0",
    "retry search e0.0",
    "export search --under e0.0",
)


def measure(scale):
    size = max(2500, int(20_000 * scale))
    usual, tenth = _time_commands(programme(size)), _time_commands(programme(size // 10))
    yield _growth("The worst command that reads the whole site", usual[0], tenth[0], size, 11)
    yield _growth("The worst other command", usual[1], tenth[1], size, 1.5)
    for shape, entries, furnish in (
        (f"one event with {size:,} talks", _one_event(size), None),
        (f"categories {DEPTH} levels deep", _deep(size), None),
        (f"a group of {MEMBERS:,}", programme(size), _large_group),
        (f"{FILES} files of {FILE_SIZE // 10**6} MB", programme(size), _large_files),
    ):
        whole, small = _time_commands(entries, furnish)
        ratio, detail = _worst(whole | small, usual[0] | usual[1])
        work = f"Time of the worst-hit command, with {shape}"
        yield Row(work, "a usual site of that size", ratio, None, False, detail)


def _growth(work, large, small, size, target):
    ratio, detail = _worst(large, small)
    return Row(f"{work}, at {size:,} records", f"at {size // 10:,}", ratio, target, False, detail)


def _worst(times, usual):
    worst = max(times, key=lambda each: times[each] / usual[each])
    return times[worst] / usual[worst], f"`{worst.split(' search')[0]}`, {times[worst]:.2f} s"


def _time_commands(entries, furnish=None):
    with TemporaryDirectory() as folder:
        fill(folder, entries)
        with closing(open_host(folder)) as host:
            if furnish:
                host.edit(furnish)
            host.manager.enable()
            host.manager.add_agent("search", "sqlite", principal="user:u")

            def run(command):
                program = [*PUSHSYNC, "--host", f"demo:{folder}"]
                subprocess.run([*program, *command.split()], capture_output=True, check=True)

            return [
                {command: seconds(lambda c=command: run(c)) for command in group}
                for group in (WHOLE_SITE, SMALL_WORK)
            ]


def _one_event(size):
    for entry in programme(size):
        if entry["type"] != "category" and entry["key"] != "e0":
            entry |= {"type": "contribution", "parent": "e0"}
        yield entry


def _deep(size):
    for level in range(DEPTH):
        parent = f"level{level - 1}" if level else None
        yield {"key": f"level{level}", "type": "category", "parent": parent, "title": "Level"}
    for entry in programme(size):
        yield entry | {"parent": f"level{DEPTH - 1}"} if entry["key"] == "all" else entry


def _large_group(editor):
    editor.set_members("staff", ["u", *map(str, range(MEMBERS - 1))])
    editor.update("all", read=["group:staff"])


def _large_files(editor):
    for number in range(FILES):
        talk = f"e0.{number % TALKS_AN_EVENT}"
        editor.attach(talk, "recording.mp4", "video/mp4", BytesIO(bytes(FILE_SIZE)))
