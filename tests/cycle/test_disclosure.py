"""No part of a record says more than all its readers may know."""

import pytest

from tests.memory_host import MemorySnapshot
from tests.memory_receiver import filled


def path_of(receiver, key):
    return [ancestor["title"] for ancestor in receiver.records[key]["path"]]


@pytest.mark.parametrize("principal", ["everything", "group:staff", "user:u"])
def test_a_public_page_does_not_name_its_private_folder(site, principal):
    site.category("layoffs", "cat", read=["group:staff"])
    site.put("public", "layoffs", read=["anonymous"])
    site.put("for staff", "layoffs")
    receiver = filled(site, principal=principal)
    assert path_of(receiver, "public") == ["cat"]
    assert path_of(receiver, "for staff") == ["cat", "layoffs"]


def test_the_title_goes_when_the_folder_becomes_private_and_returns_when_it_opens(site):
    site.protect("talk", ["anonymous"])
    receiver = filled(site, principal="everything")
    for read, path in ((["group:staff"], []), (None, ["cat", "event"])):
        site.protect("cat", read)
        site.manager.run("search")
        assert path_of(receiver, "talk") == path


def test_a_host_whose_own_search_shows_all_ancestors_keeps_them(site, monkeypatch):
    monkeypatch.setattr(MemorySnapshot, "shows_all_ancestors", True)
    site.protect("cat", ["group:staff"])
    site.protect("talk", ["anonymous"])
    assert path_of(filled(site, principal="everything"), "talk") == ["cat", "event"]


def test_a_moved_and_refused_record_does_not_keep_its_old_path(site):
    site.category("other")
    receiver = filled(site)
    receiver.refuses = {"talk"}
    site.change("talk", parent="other")
    site.manager.run("search")
    site.protect("event", [])
    site.manager.run("search")
    assert receiver.records == {}


def test_an_omitted_field_takes_its_parts_of_extra_along(site, monkeypatch):
    monkeypatch.setattr(MemorySnapshot, "extra_parts", {"location": ("room",)})
    site.change("talk", location="Vault 7", extra={"room": "Vault 7", "track": "Main"})
    assert filled(site, omit="location").records["talk"]["extra"] == {"track": "Main"}


class TestRulesThatKeepDeletedRecords:
    @pytest.fixture
    def archive(self, site):
        return filled(site, principal="group:staff", rules="added changed")

    def delete_talk(self, site):
        site.delete("talk")
        site.manager.run("search")

    @pytest.mark.parametrize("protected", ["talk", "event"])
    @pytest.mark.parametrize("deleted", ["talk", "event"])
    def test_one_that_was_protected_in_the_same_cycle_goes(self, site, archive, protected, deleted):
        site.protect(protected, [])
        site.delete(deleted)
        site.manager.run("search")
        assert "talk" not in archive.records

    @pytest.mark.parametrize(
        "narrow",
        [
            lambda site: site.protect("cat", []),
            lambda site: site.manager.update_agent("search", settings={"outside": "event"}),
            lambda site: site.manager.update_agent("search", settings={"omit": "people"}),
            lambda site: site.manager.update_agent("search", settings={"rules": ""}),
            lambda site: site.manager.remove_agent("search", withdraw=True, wait=False),
        ],
    )
    def test_one_that_was_kept_goes_when_rights_narrow(self, site, archive, narrow):
        self.delete_talk(site)
        assert "talk" in archive.records
        narrow(site)
        site.manager.run("search")
        assert "talk" not in archive.records

    def test_one_for_staff_goes_when_the_agent_reads_as_anonymous(self, site, archive):
        site.protect("talk", ["group:staff"])
        site.manager.run("search")
        self.delete_talk(site)
        site.manager.update_agent("search", principal="anonymous")
        site.manager.run("search")
        assert list(archive.records) == ["event"]

    def test_one_that_was_kept_goes_when_it_would_have_expired(self, site, archive):
        site.change("talk", expires=site.now() + 100)
        site.manager.run("search")
        self.delete_talk(site)
        site.skew += 101
        site.manager.run("search")
        assert list(archive.records) == ["event"]

    def test_one_stays_through_changes_that_narrow_nothing(self, site, archive):
        self.delete_talk(site)
        site.protect("cat", ["anonymous"])
        site.manager.sweep("search")
        site.manager.restored()
        site.manager.run("search")
        assert sorted(archive.records) == ["event", "talk"]
        assert site.manager.audit("search").differences == 0
