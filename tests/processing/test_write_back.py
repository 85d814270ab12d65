import hashlib
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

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


def disable_and_enable(manager):
    manager.disable()
    manager.enable()


@pytest.mark.parametrize(
    "remove",
    [
        lambda manager: manager.remove_agent("chain"),
        lambda manager: manager.remove_agent("chain", withdraw=True),
        disable_and_enable,
    ],
    ids=["remove", "withdraw", "disable"],
)
def test_what_was_written_back_goes_with_its_chain(sample, writes, remove):
    sample.put("a", "Secret", language="fr")
    sample.run("chain")
    remove(sample.manager)
    assert filled(sample) == ("", "fr")
    search = attach(sample.host)
    sample.add_chain()
    sample.run("chain")
    sample.put("a", "Redacted")
    sample.run("chain", "search")
    assert search.records["a"]["text"] == "Redacted"


def test_the_chain_that_remains_writes_back_what_went_with_another(sample, writes):
    sample.add_chain("second")
    sample.put("a", "Slides", language="fr")
    sample.run("chain", "second")
    sample.manager.remove_agent("chain")
    sample.run("second")
    assert filled(sample) == ("Slides", "fr")


def test_a_chain_that_is_removed_while_it_writes_leaves_nothing(sample, writes):
    sample.put("a", "Secret")
    writes.before.append(lambda: sample.manager.remove_agent("chain"))
    with suppress(UsageError):
        sample.manager.run("chain")
    assert [fields["text"] for fields in writes] == ["Secret", ""]
    assert filled(sample) == ("", "")


def test_a_chain_stays_while_its_values_cannot_be_erased(sample, writes):
    sample.put("a", "Secret")
    sample.run("chain")
    writes.before.append(fail(OSError("The disk is full.")))
    with pytest.raises(UsageError, match=r"cannot be erased.*disk is full"):
        sample.manager.remove_agent("chain")
    assert sample.manager.agent_names() == ["chain"]
    sample.manager.remove_agent("chain")
    assert filled(sample) == ("", "")


def test_the_text_in_a_copy_of_a_record_goes_with_its_file_too(sample):
    search = attach(sample.host)
    sample.add_chain(chain="text")
    sample.put("copy", "Secret", text="Secret")
    sample.run("chain")
    sample.put("copy", "Redacted")
    sample.run("search")
    assert search.records["copy"]["text"] == ""


@pytest.fixture
def editing_host(sample, monkeypatch):
    """An adapter whose write-back is an edit like any other: it signals, and sets `modified`."""

    def write_back(key, fields, is_current):
        if not is_current(sample.stored(key)):
            return False
        sample.put(key, **fields)
        return True

    monkeypatch.setattr(sample.host, "write_back", write_back)


def test_writing_back_and_erasing_are_no_edits(sample, editing_host):
    sample.put("old", "Deutsch")
    edited_at = sample.stored("old").modified
    recent = attach(sample.host, options={"from_now": True})
    whole = attach(sample.host, "whole")
    sample.add_chain("chain", "transcriber")
    sample.add_chain("second", "guesser")
    sample.run("chain", "second", "search", "whole")
    assert sample.stored("old").modified > edited_at
    assert whole.batches[-1][0].record.modified == edited_at
    for name in ("chain", "second"):
        sample.manager.remove_agent(name)
        sample.manager.sweep("search")
        sample.run("search")
    assert recent.traffic == []
    sample.put("old", title="Edited")
    sample.run("search")
    assert recent.batches[-1][0].record.modified == sample.stored("old").modified


def test_an_agent_that_looks_in_the_middle_of_a_write_back_sees_no_edit(sample, writes):
    sample.put("a", "Deutsch")
    sample.put("b", "Deutsch")
    recent = attach(sample.host, options={"from_now": True})
    writes.before += [lambda: None, lambda: sample.run("search")]
    sample.run("chain", "search")
    assert (len(writes), recent.traffic) == (2, [])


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
