from io import BytesIO

import pytest
from ZODB.POSException import ConflictError


def adding(key, parent):
    return lambda editor: editor.put(key, {"type": "attachment", "parent": parent, "title": key})


def updating(key, **fields):
    return lambda editor: editor.update(key, **fields)


def deleting(key):
    return lambda editor: editor.delete(key)


def overtake(host, slow, fast):
    with host.editor() as editor:
        slow(editor)
        host.edit(fast)


@pytest.mark.parametrize(
    ("slow", "fast"),
    [
        (updating("talk", title="A"), updating("event", title="B")),
        (adding("slides", "talk"), adding("notes", "talk")),
        (adding("slides", "talk"), updating("open", read=[])),
        (deleting("talk"), adding("notes", "open")),
    ],
)
def test_editors_of_different_objects_do_not_conflict(host, tree, heard, slow, fast):
    overtake(host, slow, fast)
    assert len(heard) == 2


@pytest.mark.parametrize(
    ("slow", "fast"),
    [
        pytest.param(deleting("open"), adding("slides", "talk"), id="orphan"),
        pytest.param(adding("slides", "talk"), deleting("open"), id="late orphan"),
        pytest.param(deleting("open"), updating("talk", parent="closed"), id="rescued"),
        pytest.param(updating("talk", title="A"), adding("slides", "talk"), id="stale path"),
        pytest.param(
            updating("open", parent="closed"), updating("closed", parent="talk"), id="circle"
        ),
        pytest.param(
            lambda editor: editor.set_members("staff", ["admin", "editor", "staff", "x"]),
            lambda editor: editor.set_members("staff", ["admin", "editor", "staff", "b"]),
            id="merged lists",
        ),
    ],
)
def test_edits_that_would_break_the_site_together_conflict(host, tree, slow, fast):
    with pytest.raises(ConflictError):
        overtake(host, slow, fast)


def test_an_edit_that_loses_is_tried_again_on_the_new_state(host, tree):
    rivals = [adding("slides", "talk")]

    def delete(editor):
        deleted = editor.delete("event")
        if rivals:
            host.edit(rivals.pop())
        return deleted

    assert host.edit(delete) == 3


def test_a_write_back_lands_only_on_a_current_record(host, tree, heard):
    assert not host.write_back("talk", {"language": "de"}, lambda record: record.title == "Old")
    assert not host.write_back("gone", {"language": "de"}, lambda record: True)
    assert heard == []
    assert host.write_back("talk", {"language": "en"}, lambda record: record.title == "Talk")
    assert heard == [("modified", "talk", False)]
    with host.snapshot() as snapshot:
        assert snapshot.load(["talk"], "anonymous")["talk"].language == "en"


@pytest.mark.parametrize("change", [{"title": "New"}, {"read": []}, {"parent": "closed"}])
def test_an_edit_wakes_no_talk_of_a_large_event(host, tree, change):
    talk = {"type": "contribution", "parent": "event", "title": ""}
    host.edit(lambda editor: editor.put_all(talk | {"key": number} for number in range(5000)))
    host.db.cacheMinimize()
    with host.editor() as editor:
        connection = editor.site._p_jar
        connection.getTransferCounts(clear=True)
        editor.update("event", **change)
    loads, stores = connection.getTransferCounts()
    assert loads < 30
    assert stores < 8


def test_extracted_text_goes_with_its_file_even_if_no_chain_runs(host, tree):
    def upload(content):
        host.edit(
            lambda editor: editor.attach("notes", "notes.txt", "text/plain", BytesIO(content))
        )

    host.edit(lambda editor: editor.put("notes", {"type": "attachment", "title": "Notes"}))
    upload(b"The salary is secret.")
    assert host.write_back("notes", {"text": "The salary is secret."}, lambda record: True)
    upload(b"Redacted.")
    assert host.edit(lambda editor: editor.site.node("notes").text) == ""
