import gc
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest
import pytz
from DateTime import DateTime
from plone.dexterity.content import Item
from plone.event.interfaces import IEventAccessor
from plone.namedfile.file import NamedBlobFile
from ZEO.Exceptions import ClientDisconnected

from pushsync_plugin.records import ANONYMOUS, EVERYTHING, Person
from tests.hosts.plone.editor import PUBLIC_ADDRESS, add, find, html
from tests.receivers.webhook import WebhookReceiver


class Gadget(Item):
    """Stands for a class whose add-on is later removed."""


def load(job, key, principal=ANONYMOUS):
    return job.ask("load", [key], principal)[key]


def export(job):
    """What an anonymous receiver then holds, and why the other records failed."""
    with WebhookReceiver() as receiver:
        job.manager.add_agent("hook", "webhook", settings=receiver.settings)
        job.manager.run("hook")
    return receiver.records, {each.key: each.reason for each in job.manager.failed("hook")}


def test_a_page_becomes_a_record_of_plain_text(editor, job):
    key = editor.add(
        "a b",
        editor.folder("news"),
        title="Café & <b>",
        description="Short",
        text=html("<h2>One</h2><p>Un<b>bro</b>ken &amp; two</p><script>no()</script><!-- no -->"),
        subject=("zodb", "search"),
        language="fr",
        effective_date=DateTime("2020/01/02 03:04 UTC"),
    )
    record = load(job, key)
    assert (record.type, record.title, record.description) == ("Document", "Café & <b>", "Short")
    assert record.text == "One\nUnbroken & two"
    assert (record.keywords, record.language) == (("zodb", "search"), "fr")
    assert record.url == f"{PUBLIC_ADDRESS}/news/a%20b"
    assert record.extra["effective"] == "2020-01-02T03:04:00+00:00"
    for url in (record.url, f"{record.url}/view?x=1", "http://localhost:8080/Plone/news/a b/"):
        assert job.ask("key_for_url", url) == key


def test_an_event_has_its_times_and_place_but_no_address_to_mail(editor, job):
    start = pytz.timezone("Europe/Vienna").localize(datetime(2031, 5, 6, 9))
    end = start.replace(hour=17)
    fields = {"location": "Hall", "contact_name": "Front desk", "contact_email": "a@example.org"}
    record = load(job, editor.add("fair", type="Event", start=start, end=end, **fields))
    assert (record.start, record.end, record.location) == (start, end, "Hall")
    assert record.people == (Person("Front desk", role="contact"),)
    assert "a@example.org" not in repr(record)


@pytest.mark.parametrize(
    ("flags", "start", "end"),
    [
        (["whole_day"], "06T00:00:00", "07T23:59:59"),
        (["open_end"], "06T09:00:00", "06T23:59:59"),
        (["whole_day", "open_end"], "06T00:00:00", "06T23:59:59"),
    ],
)
def test_whole_days_and_open_ends_have_the_times_that_plone_shows(editor, job, flags, start, end):
    stored = pytz.timezone("Europe/Vienna").localize(datetime(2031, 5, 6, 9))
    fields = {"start": stored, "end": stored.replace(day=7)} | dict.fromkeys(flags, True)
    record = load(job, editor.add("fair", type="Event", **fields))
    assert record.start.isoformat() == f"2031-05-{start}+02:00"
    assert record.end.isoformat() == f"2031-05-{end}+02:00"
    with editor.editing() as site:
        shown = IEventAccessor(site["fair"])
        assert (record.start, record.end) == (shown.start, shown.end)


def test_a_weekly_event_moves_on_to_its_next_occurrence(editor, job, monkeypatch):
    vienna = pytz.timezone("Europe/Vienna")
    first = vienna.localize(datetime(2031, 3, 20, 9))
    fields = {"start": first, "end": first.replace(hour=10)}
    key = editor.add("club", type="Event", recurrence="RRULE:FREQ=WEEKLY;COUNT=3", **fields)
    held = job.add_agent(ANONYMOUS)
    for days, start in (
        (-1, "03-20T09:00:00+01"),
        (1, "03-27T09:00:00+01"),
        (90, "04-03T09:00:00+02"),
    ):
        monkeypatch.setattr(editor.host, "now", lambda days=days: first.timestamp() + days * 86400)
        assert held()[key].start.isoformat() == f"2031-{start}:00"


def test_modified_is_current_though_nothing_else_changed(editor, job):
    key, held = editor.folder("folder"), job.add_agent(ANONYMOUS)
    for change in (lambda: editor.add("child", key), lambda: editor.edit(key, rights="Ours")):
        before = held()[key].modified
        change()
        assert before < held()[key].modified == load(job, key).modified


def test_volto_blocks_are_read_in_the_order_of_the_page(editor, job):
    def slate(*pieces):
        return [{"type": "p", "children": [{"text": piece} for piece in pieces]}]

    cells = [{"value": slate("left")}, {"value": slate("right")}]
    blocks = {
        "c": {"@type": "slateTable", "table": {"rows": [{"cells": cells}]}},
        "b": {"@type": "gridBlock", "blocks": {"x": {"@type": "slate", "plaintext": "Nested"}}},
        "a": {"@type": "slate", "value": slate("Fir", "st")},
        "e": {"@type": "slate", "value": [{"children": [None]}, None, {"children": None}]},
        "d": {"@type": "teaser", "title": "Another page, perhaps private"},
    }
    editor.define_type("Composed", behaviors=["volto.blocks"])
    layout = {"items": ["a", "b", "c", "d"]}
    key = editor.add("page", type="Composed", blocks=blocks, blocks_layout=layout)
    assert load(job, key).text == "First\nNested\nleft right"


def test_a_file_opens_in_any_thread_until_it_is_replaced(editor, job):
    key = editor.add("notes", type="File", file=NamedBlobFile(b"first", filename="notes.txt"))
    record = load(job, key)
    assert (record.file.name, record.file.mime_type) == ("notes.txt", "text/plain")
    assert (record.file.size, record.url) == (5, f"{PUBLIC_ADDRESS}/notes/view")
    editor.edit(key, title="Only the title")
    assert load(job, key).file == record.file
    with ThreadPoolExecutor(1) as other, other.submit(record.file.open).result() as stream:
        assert stream.read() == b"first"
    with editor.editing() as site:
        find(site, key).file.data = b"other"
    assert load(job, key).file.digest != record.file.digest
    with pytest.raises(FileNotFoundError, match="replaced"):
        record.file.open()


def test_a_guarded_field_is_sent_only_where_every_reader_may_see_it(editor, job):
    editor.define_type(
        "Case",
        """<field name="summary" type="zope.schema.Text" indexer:searchable="true"/>
        <field name="unsearched" type="zope.schema.Text"/>
        <field name="verdict" type="plone.app.textfield.RichText"
            security:read-permission="cmf.ManagePortal"/>""",
    )
    fields = {"summary": "Open", "unsearched": "Aside", "verdict": html("<p>Sealed</p>")}
    key = editor.add("case", type="Case", **fields)
    held = job.add_agent(EVERYTHING)
    assert load(job, key).text == held()[key].text == "Open"
    with editor.editing() as site:
        find(site, key).manage_permission("View", ["Manager"], acquire=False)
        find(site, key).reindexObjectSecurity()
    assert held()[key].text == "Open\nSealed"


def test_a_new_public_address_reaches_every_record(editor, job):
    key, held = editor.add("page"), job.add_agent(ANONYMOUS)
    assert held()[key].url == f"{PUBLIC_ADDRESS}/page"
    editor.set_public_url("https://new.example.org/")
    assert held()[key].url == "https://new.example.org/page"


def test_a_failing_field_is_one_failed_record(editor, job):
    bad, good = editor.add("bad"), editor.add("good")
    editor.edit(bad, text=17)
    held, failed = export(job)
    assert (list(held), list(failed)) == ([good], [bad])
    assert failed[bad].startswith("/bad: ")


def test_a_broken_object_is_one_failed_record_and_fails_no_edit(editor, job, monkeypatch):
    folder, good = editor.folder("folder"), editor.add("good")
    with editor.editing() as site:
        gadget = Gadget("gadget", portal_type="Document")
        gadget.__dict__["_plone.uuid"] = "gadget-key"
        site["folder"]._setObject("gadget", gadget)
    monkeypatch.delitem(globals(), "Gadget")
    del site, gadget
    editor.host.db.cacheMinimize()
    gc.collect()  # A ghost that is still in a cache would keep its class.
    editor.edit(folder, title="Edited")
    held, failed = export(job)
    assert (held.keys(), held[folder]["title"]) == ({folder, good}, "Edited")
    reason = f"/folder/gadget: The class {__name__}.Gadget is not installed."
    assert failed == {"gadget-key": reason}


def test_an_outage_of_the_database_fails_no_record(editor, job, monkeypatch):
    def disconnected(self):
        raise ClientDisconnected

    key = editor.add("page")
    monkeypatch.setattr(Item, "Description", disconnected)
    with pytest.raises(ClientDisconnected):
        load(job, key)
    monkeypatch.undo()


def test_an_export_leaves_no_content_in_the_cache(editor, job):
    with editor.editing() as site:
        folder = add(site, "folder", type="Folder")
        for number in range(30):
            add(folder, f"page-{number}", text=html("<p>Text</p>"))
    del site, folder
    db = editor.host.db
    db.cacheMinimize()
    assert len(job.add_agent(ANONYMOUS)()) == 31
    awake = [each["klass"] for each in db.cacheExtremeDetail() if each["state"] is not None]
    assert [name for name in awake if name.endswith(("Document", "RawValueHolder"))] == []


def test_a_folder_of_a_removed_type_fails_alone(editor, job):
    editor.define_type("Bygone", container=True)
    folder = editor.add("folder", type="Bygone")
    page = editor.add("page", folder)
    with editor.editing() as site:
        site.portal_types._delObject("Bygone")
    held, failed = export(job)
    assert (list(held), held[page]["path"]) == ([page], [])
    assert 'The content type "Bygone" is not installed.' in failed[folder]
