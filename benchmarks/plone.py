"""Plone: plain, with pushsync and with collective.elasticsearch, on one site and one OpenSearch.

Each runs in a process of its own in Plone's environment (`_plone_site.py`), and they take turns.
"""

import json
import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import cycle, islice, permutations, product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.table import Row
from tests.receivers.opensearch import OpenSearch

ROOT = Path(__file__).parents[1]
PYTHON = ROOT / ".venv-plone/bin/python"
PEER = ROOT / ".venv-plone/peer"
PEER_NAME = "collective.elasticsearch"
INTERVAL = 0.2
# A Java server that has just started spends more on compiling than on indexing.
_WARM_UPS = 10
INDEXES = {"ours": "site", "peer": "plone-portal_catalog"}
PUBLIC = {
    "ours": {"match_all": {}},
    "peer": {"match": {"allowedRolesAndUsers": "Anonymous"}},
}


def measure(scale: float) -> Iterator[Row]:
    _install()
    pages = max(100, int(2000 * scale))
    size = f"{pages:,} pages"
    with TemporaryDirectory() as name, OpenSearch("1g", quick_start=False) as engine:
        folder = Path(name)
        with _site(folder, "source") as ask:
            ask("create", pages)
        with ExitStack() as stack:
            sites = {kind: stack.enter_context(_site(folder, kind)) for kind in ("plain", *INDEXES)}
            for kind in INDEXES:
                sites[kind]("install", engine.url, INTERVAL)

            def found(kind):
                engine.call("POST", f"{INDEXES[kind]}/_refresh")
                return engine.call("POST", f"{INDEXES[kind]}/_count", {"query": PUBLIC[kind]})[
                    "count"
                ]

            def exporting(kind):
                def into_new_index(work):
                    if engine.indexes(f"{INDEXES[kind]}*"):
                        engine.drop(f"{INDEXES[kind]}*")
                    return sites[kind](work)

                return into_new_index

            for _ in range(_WARM_UPS):
                exporting("ours")("export")
            export = _best_of(2, {kind: exporting(kind) for kind in INDEXES}, "export")
            assert min(map(found, INDEXES)) > pages
            rates = {kind: pages / seconds for kind, seconds in export.items()}
            detail = f"{size}: {rates['ours']:,.0f} and {rates['peer']:,.0f} records a second"
            ratio = rates["ours"] / rates["peer"]
            yield Row("Plone: full export to OpenSearch", PEER_NAME, ratio, 10, detail=detail)

            for agents in (1, 20):
                sites["ours"]("keep_agents", agents)
                yield _edit_row(sites, max(36, int(360 * scale)), agents)
            sites["ours"]("keep_agents", 1)

            yield from _privacy_rows(sites, found, pages)


def _edit_row(sites, rounds, agents):
    """Each round is one edit in all three sites, in changing order.

    Two processes differ by more than we add, so ours is compared with itself while it is deaf.
    """
    heard, unheard = [], []
    turns = cycle(product((True, False), permutations(sites)))
    for listening, order in islice(turns, rounds):
        sites["ours"]("listen", listening)
        (heard if listening else unheard).append({kind: sites[kind]("edit") for kind in order})
    sites["ours"]("listen", True)

    def added(kind, edits):
        return median(edit[kind] - edit["plain"] for edit in edits)

    ours, peer = added("ours", heard) - added("ours", unheard), added("peer", heard + unheard)
    plain = median(edit["plain"] for edit in heard)
    detail = f"{ours * 1e3:.2f} and {peer * 1e3:.1f} ms, added to {plain * 1e3:.1f} ms"
    work = f"Plone: time added to an edit, {agents} agent{'s' * (agents > 1)}"
    return Row(work, PEER_NAME, ours / peer, 0.1, at_least=False, detail=detail)


def _privacy_rows(sites, found, pages):
    """The editor is timed with no job in its process, as beside a worker."""
    pair = {kind: sites[kind] for kind in ("plain", "ours")}
    editor = _best_of(4, pair, "retract_and_publish")
    detail = f"{pages:,} pages: {editor['ours']:.2f} and {editor['plain']:.2f} s"
    work, ratio = (
        "Plone: making a large folder private, as the editor",
        editor["ours"] / editor["plain"],
    )
    yield Row(work, "plain Plone", ratio, 1.05, at_least=False, detail=detail)

    sites["ours"]("start_jobs")
    until_right = {}
    for kind in INDEXES:
        before, started = found(kind), time.perf_counter()
        assert before > pages
        sites[kind]("transition", "retract")
        while found(kind) >= before - pages:
            time.sleep(0.05)
        until_right[kind] = time.perf_counter() - started
    detail = (
        f"{pages:,} pages: {until_right['ours']:.2f} and {until_right['peer']:.2f} s, "
        f"with an interval of {INTERVAL} s"
    )
    work = "Plone: from making a large folder private until OpenSearch is right"
    ratio = until_right["ours"] / until_right["peer"]
    yield Row(work, PEER_NAME, ratio, 1, at_least=False, detail=detail)


def _best_of(rounds, sites, work):
    times = [{kind: ask(work) for kind, ask in sites.items()} for _ in range(rounds)]
    return {kind: min(each[kind] for each in times) for kind in sites}


def _install():
    subprocess.run(["make", "-s", ".venv-plone/installed"], cwd=ROOT, check=True)
    if not PEER.exists():
        # Apart from the environment, since no site can be created where the peer is present.
        install = [PYTHON, "-m", "pip", "install", "--quiet", "--no-deps", "--target", PEER]
        subprocess.run([*install, f"{PEER_NAME}==5.0.0", "elasticsearch==7.7.0"], check=True)


@contextmanager
def _site(folder, kind):
    """Gives a function that has the site do something, and returns the seconds that it took."""
    if kind != "source":
        shutil.copytree(folder / "source/var", folder / kind / "var")
    process = subprocess.Popen(
        [PYTHON, "-W", "ignore", "-m", "benchmarks._plone_site", folder / kind],
        cwd=ROOT,
        env=os.environ | ({"PYTHONPATH": str(PEER)} if kind == "peer" else {}),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )

    def ask(*order):
        print(json.dumps(order), file=process.stdin, flush=True)
        return float(process.stdout.readline())

    with process:
        yield ask
