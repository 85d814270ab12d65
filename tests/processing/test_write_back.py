import hashlib
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from pushsync_plugin.errors import UsageError
from pushsync_plugin.processing.storage import ChainStorage
from tests.memory_receiver import attach


@pytest.fixture
def writes(sample, monkeypatch):
    """The fields of each write-back. Each function in `before` is called ahead of one."""

    class Writes(list):
        before = []

    def spy(key, fields, is_current):
        if seen.before:
            seen.before.pop(0)()
        seen.append(dict(fields))
        return write_back(key, fields, is_current)

    seen, write_back = Writes(), sample.host.write_back
    monkeypatch.setattr(sample.host, "write_back", spy)
    sample.add_chain()
    return seen


def filled(site, key="a"):
    return site.stored(key).text, site.stored(key).language


def fail(error):
    def raising(*_):
        raise error

    return raising


def test_only_changed_fields_are_written(sample, writes):
    sample.put("a", "Deutsch")
    sample.run("chain")
    sample.put("a", "Demnächst")
    sample.run("chain")
    sample.put("a", title="Another title")
    sample.run("chain")
    assert writes == [{"text": "Deutsch", "language": "de"}, {"text": "Demnächst"}]


def test_a_concurrent_edit_of_another_field_survives(sample, writes):
    sample.put("a", "Deutsch")
    writes.before.append(lambda: sample.put("a", location="Room 1"))
    sample.run("chain")
    assert (sample.stored("a").location, filled(sample)) == ("Room 1", ("Deutsch", "de"))
    assert len(writes) == 1


def test_a_concurrent_edit_of_the_same_field_survives(sample, writes):
    sample.put("a", "Deutsch")
    writes.before.append(lambda: sample.put("a", language="de"))
    sample.run("chain")
    sample.put("a", "English")
    sample.run("chain")
    assert filled(sample) == ("English", "de")


def test_an_edit_that_is_undone_at_once_does_not_lose_the_write_back(sample, writes):
    sample.put("a", "Deutsch")
    writes.before.append(lambda: sample.put("a", "English"))
    sample.manager.run("chain", limit=1)
    assert filled(sample) == ("", "")
    sample.put("a", "Deutsch")
    sample.run("chain")
    assert filled(sample) == ("Deutsch", "de")


def test_a_record_deleted_just_before_is_not_brought_back(sample, writes):
    sample.put("a", "Deutsch")
    writes.before.append(lambda: sample.delete("a"))
    sample.run("chain")
    with sample.host.snapshot() as snapshot:
        assert snapshot.inspect(["a"], "everything") == {}


def test_a_form_that_only_changes_line_ends_leaves_the_text_ours(sample, writes):
    sample.put("a", "One\nTwo")
    sample.run("chain")
    sample.put("a", text="One\r\nTwo")
    sample.put("a", "Three")
    sample.run("chain")
    assert filled(sample) == ("Three", "th")


@pytest.mark.parametrize("dies", ["before the write", "after the write"])
def test_a_job_that_dies_midway_leaks_no_old_text(sample, writes, monkeypatch, dies):
    search = attach(sample.host)
    sample.put("a", "First")
    sample.run("chain")
    sample.put("a", "Second")
    with monkeypatch.context() as patch:
        patch.setattr(ChainStorage, "note_written", fail(OSError("Gone.")))
        if dies == "before the write":
            writes.before.append(fail(OSError("Gone.")))
        assert sample.manager.run("chain").error
    sample.put("a", "Third")
    sample.run("search")
    assert search.records["a"]["text"] == ""
    sample.run("chain")
    assert (filled(sample), sample.failures()) == (("Third", "th"), {})


def test_text_that_was_loaded_just_before_its_successor_was_written_stays_in(sample, monkeypatch):
    search = attach(sample.host)
    sample.add_chain()
    sample.put("a", "Secret")
    sample.run("chain")
    sample.put("a", "Harmless")
    with sample.host.snapshot() as snapshot:
        kind = type(snapshot)
    load = kind.load

    def load_and_be_overtaken(*arguments):
        records = load(*arguments)
        monkeypatch.undo()
        sample.run("chain")
        return records

    monkeypatch.setattr(kind, "load", load_and_be_overtaken)
    sample.run("search")
    assert {change.record.text for batch in search.batches for change in batch} == {"Harmless"}


def test_a_value_that_the_host_rejects_fails_that_record(sample, writes):
    sample.run("chain")
    sample.put("a", "Deutsch")
    writes.before.append(fail(UsageError("No such language.")))
    sample.run("chain")
    assert sample.failures() == {"a": "The host does not take the result: No such language."}
    sample.manager.retry("chain")
    sample.run("chain")
    assert filled(sample) == ("Deutsch", "de")


@pytest.mark.parametrize(("withdraw", "left"), [(True, ""), (False, "Deutsch")])
def test_removing_a_chain_clears_its_values_only_on_request(sample, writes, withdraw, left):
    sample.put("a", "Deutsch", language="fr")
    sample.run("chain")
    sample.manager.remove_agent("chain", withdraw=withdraw)
    assert filled(sample) == (left, "fr")


def test_racing_editors_chain_and_agent_never_pair_a_file_with_other_text(sample):
    search, chance, stop = attach(sample.host), random.Random(8), threading.Event()
    sample.add_chain()
    contents, languages = {}, {}

    def keep_running(name):
        while not stop.is_set():
            sample.run(name)

    with ThreadPoolExecutor() as threads:
        jobs = [threads.submit(keep_running, name) for name in ("chain", "search")]
        for _ in range(100):
            key = chance.choice("abc")
            if key in contents and chance.random() < 0.2:
                languages[key] = chance.choice(["", "xx"])
                sample.put(key, language=languages[key])
            else:
                contents[key] = chance.choice(["Deutsch", "English", "Français"])
                sample.put(key, contents[key])
            stop.wait(chance.uniform(0, 0.01))
        stop.set()
    assert [job.result() for job in jobs] == [None, None]
    sample.run("chain", "search")

    for record in (c.record for batch in search.batches for c in batch if c.record.text):
        assert hashlib.sha256(record.text.encode()).hexdigest() == record.file.digest
    for key, content in contents.items():
        sent = search.records[key]
        assert (sent["text"], sent["language"]) == (
            content,
            languages.get(key) or content[:2].lower(),
        )
