"""explain, preview and audit."""

from dataclasses import replace
from datetime import datetime

import pytest

from pushsync_plugin.cycle.task import DataSyncTask
from tests.memory_host import MemorySnapshot
from tests.memory_receiver import attach, filled


@pytest.mark.parametrize(
    ("edit", "run", "words"),
    [
        (lambda site: None, True, ["is at the receiver", "It last went at", "up to date"]),
        (
            lambda site: site.protect("cat", ["user:u"]),
            True,
            ["is not at", "may not read", "user:u"],
        ),
        (
            lambda site: site.delete("cat"),
            False,
            ["is at the", "no such record", "will be withdrawn"],
        ),
        (lambda site: site.change("talk", title="x"), False, ["in the backlog"]),
        (lambda site: site.change("talk", broken="content"), True, ["failed", "content is broken"]),
    ],
)
def test_explain_says_why(site, edit, run, words):
    filled(site)
    edit(site)
    if run:
        site.manager.run("search")
    text = " ".join(site.manager.explain("search", "http://localhost/talk").sentences)
    assert [word for word in words if word not in text] == []


def test_explain_tells_an_edit_that_fired_no_signal_and_a_paused_agent(site):
    filled(site)
    site.manager.pause("search")
    site.change("event", description="Announced")
    site.silent = True
    site.change("talk", description="Quiet")
    assert "next sweep" in site.manager.explain("search", "talk").sentences[-1]
    assert "is paused" in site.manager.explain("search", "event").sentences[-1]


def test_explain_does_not_call_a_record_gone_whose_address_the_site_cannot_read(site, monkeypatch):
    filled(site)
    monkeypatch.setattr(MemorySnapshot, "key_for_url", lambda *_: None)
    [sentence] = site.manager.explain("search", "http://localhost/talk").sentences
    assert sentence.endswith("Give its key instead.")


@pytest.mark.parametrize(
    "slip", [{"people": ["Ann"]}, {"keywords": "python"}, {"start": datetime(2024, 2, 3)}]
)
def test_a_record_that_its_host_built_wrongly_fails_alone_and_says_where(site, monkeypatch, slip):
    load = MemorySnapshot.load

    def slipping(*given):
        return {k: replace(r, **slip) if k == "talk" else r for k, r in load(*given).items()}

    monkeypatch.setattr(MemorySnapshot, "load", slipping)
    assert list(filled(site).records) == ["event"]
    [failure] = site.manager.failed("search")
    assert f'"{next(iter(slip))}"' in failure.reason


def test_preview_shows_what_the_cycle_then_does_and_writes_nothing(site):
    receiver = filled(site)
    site.protect("talk", [])
    site.put("new", "event")
    last_commit = site.db.lastTransaction()
    preview = site.manager.preview("search")
    assert (preview.withdraw, preview.send) == (["talk"], ["new"])
    assert (site.db.lastTransaction(), receiver.traffic) == (last_commit, [])
    site.manager.run("search")
    assert receiver.traffic == ["-talk", "new"]


def tamper(site):
    site.put("private", read=[])
    receiver = filled(site)
    receiver.records["talk"]["title"] = "By hand"
    receiver.records["private"] = receiver.records["stray"] = receiver.records.pop("event")
    return receiver


def test_audit_finds_missing_stale_and_forbidden_records_and_repair_mends_them(site):
    receiver = tamper(site)
    report = site.manager.audit("search")
    assert (report.missing, report.stale, report.forbidden) == (
        ["event"],
        ["talk"],
        ["private", "stray"],
    )
    assert site.manager.run("search").sent == 0
    site.manager.audit("search", repair=True)
    site.manager.run("search")
    assert sorted(receiver.traffic) == ["-private", "-stray", "event", "talk"]
    assert site.manager.audit("search").differences == 0


def test_the_job_audits_when_asked_and_keeps_the_report(site):
    receiver = tamper(site)
    site.manager.request_audit("search", repair=True)
    DataSyncTask(site, "search").run()
    assert site.manager.last_audit("search").counts == {"missing": 1, "stale": 1, "forbidden": 2}
    assert sorted(receiver.records) == ["event", "talk"]


def test_audit_of_a_receiver_that_cannot_be_listed_uses_the_ledger_and_says_so(site):
    filled(site).listable = False
    site.silent = True
    site.change("talk", title="Quiet")
    report = site.manager.audit("search")
    assert report.stale == ["talk"]
    assert "compared with the ledger" in str(report)


def test_an_estimate_counts_what_is_not_public_before_the_agent_is_saved(site):
    attach(site, "other")
    site.protect("talk", ["group:staff"])
    found = site.manager.estimate(agent_type="memory", principal="user:u", settings={"url": "x"})
    assert (found.records, found.not_public, found.complete) == (2, 1, True)
