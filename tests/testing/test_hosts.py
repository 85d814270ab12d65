"""The sample site fails the suite for hosts with each planted fault."""

from contextlib import closing
from dataclasses import replace

import pytest
from ZODB import DB

from pushsync_plugin import signals
from pushsync_plugin.demo.app import create_app
from pushsync_plugin.demo.snapshot import SiteSnapshot
from pushsync_plugin.records import EVERYTHING, Page
from pushsync_plugin.testing import HostConformance
from tests.demo.test_conformance import SampleSite


def mute(signal):
    return lambda patch: patch.setattr(signal, "send", lambda *_, **__: None)


def wrap(method, wrapper):
    sound = getattr(SiteSnapshot, method)
    return lambda patch: patch.setattr(
        SiteSnapshot, method, lambda *arguments: wrapper(sound, *arguments)
    )


def walk_by_offset(walk, snapshot, root, cursor, limit):
    keys = walk(snapshot, root, None, 1000).keys[cursor:][:limit]
    return Page(keys, (cursor or 0) + limit if keys else None)


def load_whole_path(load, snapshot, keys, principal):
    return load(snapshot, keys, EVERYTHING)


def load_anew(load, snapshot, keys, principal):
    snapshot._connection.newTransaction(None)
    return load(snapshot, keys, principal)


def load_unsteadily(load, snapshot, keys, principal):
    records = load(snapshot, keys, principal)
    return {key: replace(each, extra={"at": snapshot._now}) for key, each in records.items()}


def inspect_with(**wrong):
    def inspect(sound, *arguments):
        return {key: facts._replace(**wrong) for key, facts in sound(*arguments).items()}

    return wrap("inspect", inspect)


FAULTS = {
    "is silent on creation": (mute(signals.created), "edits_reach"),
    "is silent on edits": (mute(signals.modified), "edits_reach"),
    "is silent on deletion": (mute(signals.deleted), "edits_reach"),
    "is silent on moves": (mute(signals.moved), "a_move"),
    "is silent on protection": (mute(signals.protection_changed), "protection_withdraws"),
    "walks by offset": (wrap("walk", walk_by_offset), "a_walk_resumes"),
    "shows hidden titles": (wrap("load", load_whole_path), "a_record_names_no"),
    "reads past its snapshot": (wrap("load", load_anew), "a_snapshot"),
    "never loads the same twice": (wrap("load", load_unsteadily), "a_record_tells"),
    "lets everyone read": (inspect_with(readable=True), "only_its_readers"),
    "forgets the clock": (inspect_with(changes_at=None), "the_clock"),
    "knows everybody": (wrap("standing", lambda *_: ""), "an_unknown_principal"),
}


class TestPlantedFaults:
    job, tree = HostConformance.job, HostConformance.tree

    @pytest.fixture
    def site(self, tmp_path):
        with closing(DB(None)) as db:
            yield SampleSite(create_app(db, tmp_path).extensions["pushsync"])

    @pytest.mark.parametrize("fault", FAULTS)
    def test_a_host_fails_the_suite_if_it(self, fault, site, job, tree, monkeypatch):
        plant, start = FAULTS[fault]
        suite = type("Suite", (HostConformance,), {"can_expire": True})()
        [test] = [getattr(suite, name) for name in dir(suite) if name.startswith(f"test_{start}")]
        more = {"a_walk_resumes": [False], "the_clock": [monkeypatch]}.get(start, [])
        plant(monkeypatch)
        with pytest.raises((AssertionError, KeyError)):
            test(site, job, tree, *more)
