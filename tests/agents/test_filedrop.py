import subprocess

import pytest

from pushsync_plugin.agents.filedrop import FiledropAgent
from pushsync_plugin.control.origin import WEB
from pushsync_plugin.errors import SettingError
from pushsync_plugin.storage.opening import open_store
from pushsync_plugin.testing import AgentConformance
from tests.receivers.pipeline import Pipeline, read_package


class TestFolder(AgentConformance):
    agent_type = FiledropAgent

    @pytest.fixture(params=["tsv", "xml"])
    def receiver(self, tmp_path, request):
        return Pipeline(tmp_path / "drop", {"path": tmp_path / "drop", "format": request.param})


@pytest.fixture
def pipeline(host, tmp_path):
    """It has one package, of the talks a and b, and has not answered."""
    host.put("a")
    host.put("b")
    host.manager.add_agent("drop", "filedrop", settings={"path": tmp_path / "drop"})
    host.manager.run("drop")
    return Pipeline(tmp_path / "drop", {})


def waiting(host):
    """Run a cycle, and give the keys that still await an acknowledgement."""
    host.manager.run("drop")
    with open_store(host) as (_, store):
        tickets = store.agent("drop").state.receipts.tickets.items()
        return sorted(shipment[0] for _, chunk in tickets for shipment in chunk.value[1])


def test_a_package_has_a_file_for_each_type_and_passes_sha256sum(host, pipeline):
    with host.editing():
        host.put("c", type="News Item")
        host.put("d", type="../Deletions")
        host.put("e")
    host.manager.run("drop")
    package = pipeline.packages()[-1]
    names = ["contribution.tsv", "deletions.tsv", "manifest.sha256", "news-item.tsv", "other.tsv"]
    assert sorted(path.name for path in package.iterdir()) == names
    subprocess.run(["sha256sum", "--quiet", "-c", "manifest.sha256"], cwd=package, check=True)


def test_an_acknowledgement_settles_only_the_version_in_its_package(host, pipeline):
    host.change("a", title="Edited")
    assert waiting(host) == ["a", "a", "b"]
    pipeline.acknowledge(pipeline.packages()[0], "a,ok\nb,ok\n")
    assert waiting(host) == ["a"]
    pipeline.acknowledge(pipeline.packages()[1], "a,ok\n")
    assert waiting(host) == []
    assert len(pipeline.packages()) == 2


def test_a_rejected_row_is_listed_with_its_reason(host, pipeline):
    pipeline.acknowledge(pipeline.packages()[0], "a,ok\nb,rejected,No such locus\n", ".ACK.csv")
    assert waiting(host) == []
    assert [(each.key, each.reason) for each in host.manager.failed("drop")] == [
        ("b", "No such locus")
    ]


@pytest.mark.parametrize("ending", [" (1).csv", "(2).ack", ".ack - Copy.txt", " copy 2.csv"])
def test_an_acknowledgement_that_was_saved_as_a_copy_counts(host, pipeline, ending):
    pipeline.acknowledge(pipeline.packages()[0], "a,ok\nb,ok\n", ending)
    assert waiting(host) == []


def test_a_copy_beside_its_original_is_named(host, pipeline):
    for ending in (".csv", " (1).csv"):
        pipeline.acknowledge(pipeline.packages()[0], "a,ok\nb,ok\n", ending)
    assert waiting(host) == ["a", "b"]
    assert " (1).csv" in host.manager.status("drop")[0].summary


def test_silence_sends_again_what_was_not_acknowledged(host, pipeline):
    pipeline.acknowledge(pipeline.packages()[0], "a,ok\n")
    assert waiting(host) == ["b"]
    host.skew += 86401
    assert waiting(host) == ["b"]
    assert list(read_package(pipeline.packages()[1])) == [("b", "b")]


def test_a_record_that_is_protected_before_its_acknowledgement_is_deleted(host, pipeline):
    host.protect("a", ["group:staff"])
    host.manager.run("drop")
    pipeline.catch_up()
    assert waiting(host) == []
    assert pipeline.titles == {"b": "b"}


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_text("a,fine\nb,ok\n"), "Line 1"),
        (lambda path: path.write_bytes(b"PK\x03\x04"), "Save it as CSV"),
        (lambda path: path.mkdir(), "not a file"),
        (lambda path: path.symlink_to(__file__), "leads out of the folder"),
    ],
)
def test_an_unreadable_acknowledgement_is_named_and_holds_up_no_other(host, pipeline, spoil, cause):
    host.put("c")
    host.manager.run("drop")
    first, second = pipeline.packages()
    spoil(spoilt := pipeline.root / "acks" / f"{first.name}.csv")
    pipeline.acknowledge(second, "c,ok\n")
    assert "a" in waiting(host)
    assert "c" not in waiting(host)
    [status] = host.manager.status("drop")
    assert cause in status.summary
    assert spoilt.name in status.summary
    spoilt.rename(spoilt.with_suffix(".bak"))
    pipeline.acknowledge(first, "a,ok\nb,ok\n")
    assert waiting(host) == []
    assert cause not in host.manager.status("drop")[0].summary
    assert not host.manager.failed("drop")


def test_a_file_that_is_still_being_written_is_left_alone(host, pipeline, monkeypatch):
    [package] = pipeline.packages()
    pipeline.acknowledge(package, "a,ok\nb,ok\n", ".ack.part")
    assert waiting(host) == ["a", "b"]
    pipeline.acknowledge(package, "a,ok\nb,rejected,No su")
    whole = "a,ok\nb,rejected,No such locus"
    monkeypatch.setattr("time.sleep", lambda _: pipeline.acknowledge(package, whole))
    waiting(host)
    assert waiting(host) == []
    assert [each.reason for each in host.manager.failed("drop")] == ["No such locus"]


def test_settled_acknowledgements_are_moved_out_of_the_listing(host, pipeline):
    pipeline.catch_up()
    host.put("c")
    waiting(host)
    assert waiting(host) == ["c"]
    assert not list(pipeline.root.glob("acks/*"))
    assert len(list(pipeline.root.glob("acks-read/*"))) == 1


def test_without_acknowledgements_a_dropped_package_settles_its_records(host, pipeline):
    pipeline.catch_up()
    waiting(host)
    host.manager.update_agent("drop", settings={"acknowledged": "no"})
    host.put("c")
    assert waiting(host) == []
    pipeline.catch_up(answering=False)
    assert "c" in pipeline.titles


def test_a_key_that_a_table_would_lose_fails_alone(host, pipeline):
    host.put("c ")
    assert waiting(host) == ["a", "b"]
    assert [each.key for each in host.manager.failed("drop")] == ["c "]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"path": "../elsewhere"}, "inside the plugin's data folder"),
        ({"url": "file:///tmp/drop"}, "starts with sftp://"),
        ({"url": "ftp://curator:secret@127.0.0.1"}, "not in the address"),
        ({"url": "ftp://127.0.0.1", "path": "drop"}, "either"),
        ({}, "either"),
    ],
)
def test_a_form_cannot_name_a_wrong_place(host, settings, cause):
    with pytest.raises(SettingError, match=cause):
        host.manager.add_agent("drop", "filedrop", settings=settings, origin=WEB)


def test_a_file_is_refused_as_the_folder(host):
    with pytest.raises(SettingError, match="is a file"):
        host.manager.add_agent("drop", "filedrop", settings={"path": __file__})
