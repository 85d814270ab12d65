import json
from pathlib import Path

import pytest

from pushsync_plugin.demo.programmes import read_programme
from pushsync_plugin.demo.programmes.plain_text import plain_text
from pushsync_plugin.demo.serving import furnish
from pushsync_plugin.errors import UsageError

DATA = Path(__file__).parents[3] / "shared" / "data"


def schedule(events, conference="", day='date="2027-05-18"'):
    return (
        f"<schedule><conference><title>Days</title>{conference}</conference>"
        f'<day {day}><room name="Hall">{events}</room></day></schedule>'
    )


@pytest.fixture
def load(host, tmp_path):
    """Load a file, and give all the talks that the site then has."""

    def load(content, name="schedule"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        furnish(host, [read_programme(tmp_path / name)], bare=True)
        with host.snapshot() as snapshot:
            records = snapshot.load(snapshot.walk(None, None, 9999).keys, "everything").values()
        return [record for record in records if record.type == "contribution"]

    return load


@pytest.mark.parametrize(
    ("declared", "encoding", "title"),
    [
        ("UTF-8", "utf-8-sig", "Zoë 日本語"),
        ("UTF-16", "utf-16", "Zoë 日本語"),
        ("ISO-8859-1", "latin-1", "Größe à ñ"),
        ("ISO-8859-2", "iso8859-2", "Łódź"),
        ("Shift_JIS", "shift_jis", "日本語"),
        ("UTF-8", "cp1252", "Zoë à 5 €"),
    ],
)
def test_text_survives_its_encoding(load, declared, encoding, title):
    text = schedule(f"<event><title>{title}</title></event>")
    [talk] = load(f'<?xml version="1.0" encoding="{declared}"?>{text}'.encode(encoding))
    assert talk.title == title


def test_missing_and_repeated_ids_and_empty_fields_lose_no_talk(load):
    events = '<event id="1"/><event id="1"/><event id="1.2"/><event/><event id=""><start/></event>'
    assert len(load(schedule(events))) == 5


@pytest.mark.parametrize(
    ("conference", "event", "start", "end"),
    [
        ("", "<start>23:30</start>", "18T23:30+00:00", "19T00:30+00:00"),
        ("", "<start>00:30</start>", "19T00:30+00:00", "19T01:30+00:00"),
        ("", "<start>24:30</start>", "19T00:30+00:00", "19T01:30+00:00"),
        ("<day_change>09:00</day_change>", "<start>8:30</start>", "18T08:30Z", "18T09:30Z"),
        ("<day_change>00:00</day_change>", "<start>0:30</start>", "18T00:30Z", "18T01:30Z"),
        ("", "<date>2027-05-19T01:00:00+02:00</date>", "19T01:00+02:00", "19T02:00+02:00"),
        (
            "<time_zone_name>Asia/Tokyo</time_zone_name>",
            "<start>10:00</start>",
            "18T10:00+09:00",
            "18T11:00+09:00",
        ),
    ],
)
def test_a_talk_gets_its_true_time(load, conference, event, start, end):
    [talk] = load(schedule(f"<event>{event}<duration>01:00</duration></event>", conference))
    expected = [talk.start.fromisoformat(f"2027-05-{time}") for time in (start, end)]
    assert [talk.start, talk.end] == expected


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("<p>One &amp; <b>two</b></p>\n<p>Three<br/>four</p>", "One & two\n\nThree\nfour"),
        ('<ul><li><a href="x?a>b">One</a></li><li>Two</li></ul>', "One\nTwo"),
        ("A<script>alert(1)</script><!-- note -->B", "AB"),
        ("<code>&lt;p&gt;</code>", "<p>"),
        ("vector<int>, a <b and c> d, ?a=1&copy=2", "vector<int>, a <b and c> d, ?a=1&copy=2"),
    ],
)
def test_html_becomes_plain_text_and_plain_text_stays(markup, text):
    assert plain_text(markup) == text


def test_html_that_was_not_escaped_keeps_its_paragraphs(load):
    [talk] = load(schedule("<event><abstract><p>One</p><p>Two</p></abstract></event>"))
    assert talk.description == "One\n\nTwo"


EVENT = {"id": 1, "title": "Talk", "abstract": None, "duration": 30}
START = "2027-05-18T10:00:00+02:00"
PEOPLE = [{"name": "Zoë"}]
FRAB = {"rooms": {"Hall": [EVENT | {"date": START, "persons": PEOPLE}]}}
PRETALX = EVENT | {
    "code": "A",
    "speakers": PEOPLE,
    "slot": {"start": START, "room": {"en": "Hall"}},
}
VERSION_2 = EVENT | {"start": START, "room": {"name": "Hall"}, "participants": PEOPLE}


@pytest.mark.parametrize(
    "document",
    [
        {"schedule": {"conference": {"days": [FRAB, {"rooms": []}]}}},
        {"schedule": {"conference": {"days": []}, "events": [VERSION_2]}},
        {"count": 1, "results": [PRETALX]},
    ],
)
def test_each_shape_of_json_gives_the_same_talk(load, document):
    [talk] = load(json.dumps(document))
    assert (talk.title, talk.location, talk.people[0].name) == ("Talk", "Hall", "Zoë")
    assert talk.end.isoformat() == "2027-05-18T10:30:00+02:00"


def test_two_files_with_the_same_title_and_ids_do_not_collide(load):
    load(schedule('<event id="1"><title>A</title></event>'), "a.xml")
    talks = load(schedule('<event id="1"><title>B</title></event>'), "b.xml")
    assert sorted(talk.title for talk in talks) == ["A", "B"]


def test_loading_a_file_again_undoes_no_edit(load, host):
    text = schedule('<event id="1"/>')
    [talk] = load(text)
    host.edit(lambda editor: editor.update(talk.key, title="Edited"))
    before = host.db.lastTransaction()
    load(text)
    assert host.db.lastTransaction() == before


def test_a_later_edition_updates_talks_and_keeps_their_protection(load, host):
    load(schedule('<event id="1"><title>Old</title></event>'))
    host.edit(lambda editor: editor.update("days", read=["group:staff"]))
    [talk] = load(schedule('<event id="1"><title>New</title></event>'))
    assert (talk.title, talk.readers) == ("New", ("group:staff",))


BOMB = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(12))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("BEGIN:VCALENDAR", "neither XML nor JSON"),
        (schedule("<event>"), "line 1"),
        ("<html/>", "<html>"),
        ('{"schedule": ', "line 1"),
        ('{"schedule": 7}', "where an object belongs"),
        ("[1]", "where an object belongs"),
        ("{}", '"days"'),
        pytest.param("[" * 100_000, "malformed", id="deep"),
        pytest.param(
            f'<!DOCTYPE s [<!ENTITY e0 "a">{BOMB}]>' + schedule("&e12;"), "(?i)entity", id="bomb"
        ),
    ],
)
def test_a_malformed_programme_gets_one_line(load, content, cause):
    with pytest.raises(UsageError, match=cause) as refusal:
        load(content)
    assert "\n" not in str(refusal.value)


def test_an_entity_is_not_fetched(load, tmp_path):
    (tmp_path / "secret").write_text("secret")
    doctype = f'<!DOCTYPE s [<!ENTITY e SYSTEM "{(tmp_path / "secret").as_uri()}">]>'
    with pytest.raises(UsageError, match=r"(?i)entity"):
        load(doctype + schedule("<event><title>&e;</title></event>"))


@pytest.mark.outside
@pytest.mark.parametrize(
    ("name", "count"),
    [("fosdem-2024.xml", 674), ("frab-camp2019.json", 79), ("pretalx-democon.json", 36)],
)
def test_a_real_programme_loads_whole(load, name, count):
    talks = load((DATA / name).read_bytes())
    assert len(talks) == count
    assert all(talk.start < talk.end and "<p>" not in talk.description for talk in talks)
