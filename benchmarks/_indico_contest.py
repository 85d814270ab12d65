"""The Indico benchmark itself. It runs in Indico's environment, and prints a row on each line."""

import json
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from multiprocessing import get_context
from statistics import median
from typing import Any, NamedTuple

from benchmarks import _indico_side as side
from benchmarks.table import Row
from tests.hosts.indico.generated_site import generate
from tests.hosts.indico.installation import Installation, Postgres
from tests.receivers.citadel import CitadelProcess
from tests.receivers.webhook import WebhookReceiver

TALKS = 24
PEER = "livesync with Citadel"


class Site(NamedTuple):
    installation: Installation
    process: Any
    category: int

    def do(self, work, *arguments, **options):
        return self.process.submit(work, *arguments, **options).result()


@contextmanager
def open_site(postgres, name, plugins, events):
    with Installation(postgres, name, plugins=plugins) as installation:
        config = [str(installation.config)]
        with ProcessPoolExecutor(1, get_context("spawn"), side.start, config) as process:
            category = process.submit(side.add_category).result()
            generate(installation, category, events, TALKS)
            yield Site(installation, process, category)


def rates(work, records, ours, theirs, target, against=PEER):
    detail = f"{records / ours:,.0f} against {records / theirs:,.0f} records a second"
    return Row(f"Indico: {work}", against, theirs / ours, target, detail=detail)


def export_to_webhook(site, records):
    with WebhookReceiver() as receiver:
        site.do(side.add_agent, "hook", "webhook", receiver.settings)
        seconds = site.do(side.run_agent, "hook")
        assert len(receiver.records) == records
    site.do(side.remove_agent, "hook")
    return seconds


def against_livesync(postgres, scale):
    events = max(4, round(200 * scale))
    records, edits = events * (TALKS + 1), min(events * TALKS, round(1000 * scale))
    with ExitStack() as stack:
        ours = stack.enter_context(open_site(postgres, "ours", ["pushsync"], events))
        peer = stack.enter_context(open_site(postgres, "peer", ["livesync", "citadel"], events))
        citadels = [stack.enter_context(CitadelProcess()) for _ in range(2)]

        def count_in_each(matches):
            return [sum(map(matches, citadel.held().values())) for citadel in citadels]

        def catch_up():
            return ours.do(side.run_agent, "citadel"), peer.do(side.run_livesync, "run")

        peer.do(side.add_livesync_agent, citadels[1].settings)
        theirs = peer.do(side.run_livesync, "initial-export", "1")
        seconds = export_to_webhook(ours, records)
        yield rates(
            "first export to a webhook", records, seconds, theirs, 30, "livesync to Citadel"
        )

        ours.do(side.add_agent, "citadel", "citadel", citadels[0].settings)
        seconds = ours.do(side.run_agent, "citadel")
        assert count_in_each(bool) == [records] * 2
        yield rates("first export to Citadel", records, seconds, theirs, 5)

        for site in (ours, peer):
            site.do(side.protect, site.category)
        seconds, theirs = catch_up()
        assert count_in_each(lambda held: "read" in held["_access"]) == [records] * 2
        yield rates("protecting a category", records, seconds, theirs, 3)

        with open_site(postgres, "plain", [], events) as plain:
            ids = range(1, events * TALKS + 1, events * TALKS // edits)[:edits]
            yield from time_added(ours, peer, plain, ids, citadels[0].settings)
        seconds, theirs = catch_up()
        assert count_in_each(lambda held: "Edited" in held["_data"]["title"]) == [edits] * 2
        yield rates(f"sending {edits:,} edits", edits, seconds, theirs, 3)


def time_added(ours, peer, plain, ids, settings):
    agents = 1
    for wanted, some in ((1, ids[0::3]), (4, ids[1::3]), (20, ids[2::3])):
        for number in range(agents, wanted):
            ours.do(side.add_agent, f"more{number}", "citadel", settings, paused=True)
        agents = wanted
        times = {site: [] for site in (ours, peer, plain)}
        for start in range(0, len(some), 5):  # In turns, so that all share the machine's noise.
            for site in times:
                times[site] += site.do(side.edit_talks, some[start : start + 5], "Edited")
        added, peer_added = (
            median(each - bare for each, bare in zip(times[site], times[plain], strict=True))
            for site in (ours, peer)
        )
        detail = f"{added * 1000:.2f} against {peer_added * 1000:.2f} ms"
        work = f"Indico: time added to an edit, with {agents} agent{'s' * (agents > 1)}"
        yield Row(work, "livesync with one", added / peer_added, 0.5, False, detail)


def at_scale(postgres, scale):
    events = max(2, round(400 * scale))
    small, large = (events * (TALKS + 1) * times for times in (1, 10))
    with open_site(postgres, "growing", ["pushsync"], events) as site:
        before = export_to_webhook(site, small), site.do(side.peak_memory)
        generate(site.installation, site.category, events * 9, TALKS)
        after = export_to_webhook(site, large), site.do(side.peak_memory)
        work, against = f"Indico: export of {large:,} records", f"of {small:,}"
        yield Row(f"{work}, time", against, after[0] / before[0], 11, False, f"{after[0]:.1f} s")
        detail = f"{after[1] / 1024:.0f} MB at the peak"
        yield Row(f"{work}, memory", against, after[1] / before[1], 1.3, False, detail)

        little = site.do(side.add_category)
        generate(site.installation, little, 1, 9)
        site.do(side.add_agent, "idle", "webhook", WebhookReceiver().settings, paused=True)
        times = {site.category: [], little: []}
        for turn in range(60):
            for category in times:
                times[category].append(site.do(side.protect, category, turn % 2 == 0))
        much, few = map(median, times.values())
        work = f"Indico: protecting a category of {large:,} records, as the editor"
        yield Row(work, "a category of 10", much / few, 1.2, False, f"{much * 1000:.1f} ms")


if __name__ == "__main__":
    with Postgres(durable=True) as cluster:
        for contest in (against_livesync, at_scale):
            for row in contest(cluster, float(sys.argv[1])):
                print(json.dumps(row), flush=True)
