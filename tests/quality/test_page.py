import threading

import pytest

from pushsync_plugin.quality import RecordCheck, register_check
from pushsync_plugin.quality.survey import progress_of
from tests.admin.client import BASE, Admin
from tests.memory_receiver import attach
from tests.waiting import eventually


@pytest.fixture
def admin(host, monkeypatch):
    monkeypatch.delenv("PUSHSYNC_BROKER", raising=False)
    host.put("a", title="<b>Opening</b>")
    attach(host)
    return Admin(host)


def test_a_check_is_started_without_waiting_and_its_report_is_shown(host, admin):
    gate = threading.Event()

    class Waits(RecordCheck):
        name = title = "waits"

        def judge(self, record, site):
            gate.wait(60)

    register_check(Waits)
    page = admin.get("/agents/search").follow("Quality")
    assert "There is no report" in page.text
    page = page.press("Check now")
    assert "Checking: 0 of about 1" in page.text
    gate.set()
    eventually(lambda: not progress_of(host, "search").running)
    renewed = admin.open(page.tree.get_element_by_id("pushsync").get("data-source"))
    page = renewed.follow("Show its report")
    assert "Checked 1 record as anonymous" in page.text
    assert page.tree.xpath("//a[.='<b>Opening</b>']/@href")[0] == "http://localhost/a"
    assert "Checked 1 record" in page.follow("Save as HTML").text
    [as_json] = page.tree.xpath("//a[.='Save as JSON']/@href")
    assert admin.client.get(as_json).json["records"] == 1


def test_a_check_that_failed_says_why_above_the_last_report(host, admin, check):
    def fails(work, calls):
        raise OSError("The disk is full.")

    check()
    with pytest.raises(OSError, match="full"):
        check(fails)
    text = admin.get("/agents/search/quality").text
    assert "The latest check gave no report. OSError: The disk is full." in text
    assert "Checked 1 record" in text


def test_only_a_form_with_its_token_starts_a_check(host, admin):
    assert admin.client.post(f"{BASE}/agents/search/quality/start").status_code == 403
    assert admin.get("/agents/search/quality/start").status == 405
    assert admin.get("/agents/search/quality/report.json").status == 404
    assert not progress_of(host, "search").running
