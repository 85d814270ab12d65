"""Audits, and records that a host built wrongly."""

from dataclasses import replace
from datetime import datetime

import pytest

from pushsync_plugin.cycle.task import DataSyncTask
from tests.memory_host import MemorySnapshot
from tests.memory_receiver import filled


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
