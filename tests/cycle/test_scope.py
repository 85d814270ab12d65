"""Scopes, rules and exports."""

import io
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from pushsync_plugin.errors import UsageError
from pushsync_plugin.records import File
from tests.memory_receiver import MemoryAgent, attach, filled


def file(mime_type, size):
    return File("name", mime_type, size, "digest", io.BytesIO)


def test_a_record_comes_once_however_many_bindings_match(site):
    receiver = attach(site, under="*, cat, event")
    site.manager.run("search")
    assert receiver.traffic == ["event", "talk"]


def test_a_record_that_leaves_the_scope_is_withdrawn(site):
    site.category("other")
    receiver = filled(site, under="cat")
    site.change("event", parent="other")
    site.manager.run("search")
    assert sorted(receiver.traffic) == ["-event", "-talk"]


def test_only_what_a_rule_matches_is_rendered(site, monkeypatch):
    rendered = []
    monkeypatch.setattr(MemoryAgent, "essence", lambda _, r: rendered.append(r.key) or b"")
    site.put("big", "talk", file=file("IMAGE/PNG", 5_000_001))
    site.put("small", "talk", file=file("image/png", 5_000_000))
    site.put("slides", "talk", file=file("application/pdf", 9_000_000))
    receiver = filled(site, rules="Added, image/*, over 5 MB")
    assert list(receiver.records) == rendered == ["big"]


@pytest.mark.parametrize(
    ("rules", "events"),
    [
        ("added", ["added"]),
        ("changed", ["changed"]),
        ("removed", ["removed"]),
        ("added; removed", ["added", "removed"]),
        ("", ["added", "changed", "removed"]),
    ],
)
def test_rules_select_by_event(site, rules, events):
    receiver = filled(site, rules=rules)
    for edit in (site.put, lambda key: site.change(key, title="New"), site.delete):
        edit("new")
        site.manager.run("search")
    assert [change.event for [change] in receiver.batches] == events


def test_a_loss_of_rights_is_withdrawn_whatever_the_rules(site):
    receiver = filled(site, rules="added")
    site.protect("talk", [])
    site.manager.run("search")
    assert receiver.traffic == ["-talk"]


def test_editing_an_old_record_is_not_an_addition_for_an_agent_from_now(site):
    receiver = filled(site, rules="added", options={"from_now": True})
    site.change("talk", description="Edited")
    site.put("new")
    site.manager.sweep("search")
    site.manager.run("search")
    assert receiver.traffic == ["new"]


def test_an_export_by_date_includes_both_days_in_the_hosts_time_zone(site):
    site.timezone = ZoneInfo("Asia/Tokyo")
    for key, day, hour in [("before", 2, 14), ("first", 2, 15), ("last", 4, 14), ("after", 4, 15)]:
        site.put(key, start=datetime(2024, 2, day, hour, 30, tzinfo=UTC))
    receiver = filled(site, options={"from_now": True})
    site.manager.export("search", since="3 Feb 2024", until="04.02.2024", by="start")
    site.manager.run("search")
    assert receiver.traffic == ["first", "last"]


def test_an_exported_record_stays_in_the_scope_of_an_agent_from_now(site):
    site.put("other")
    site.protect("talk", ["group:staff"])
    receiver = filled(site, principal="user:u", options={"from_now": True})
    site.manager.export("search", under="event")
    for members in (["u"], [], ["u"]):
        site.set_group("staff", members)
        site.manager.run("search")
    assert receiver.traffic == ["event", "talk", "-talk", "talk"]


def test_a_forced_export_that_is_asked_for_again_resumes(site):
    receiver = filled(site, batch=1)
    for limit in (1, None):
        site.manager.export("search", force=True)
        site.manager.run("search", limit=limit)
    assert receiver.traffic == ["event", "talk"]


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        ({"since": "01/02/2024"}, "more than one day"),
        ({"since": "2024-02"}, "more than one day"),
        ({"until": "2024-02-30"}, "not a date"),
        ({"since": "2024-02-02", "until": "2024-02-01"}, "before the first"),
        ({"under": "nothing"}, 'nothing with the key "nothing"'),
    ],
)
def test_a_bad_export_names_the_cause_and_asks_for_nothing(site, selection, message):
    filled(site)
    with pytest.raises(UsageError, match=message):
        site.manager.export("search", **selection)
    assert site.manager.status()[0].backlog == 0
