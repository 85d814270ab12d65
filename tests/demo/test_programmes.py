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


def record_of(host, key):
    with host.snapshot() as snapshot:
        return snapshot.load([key], "everything")[key]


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
        ("windows-1252", "cp1252", "“Zoë” à 5 €"),
        ("ISO-8859-1", "utf-8-sig", "“Zoë”"),
    ],
)
def test_text_survives_its_encoding(load, declared, encoding, title):
    text = schedule(f"<event><title>{title}</title></event>")
    [talk] = load(f'<?xml version="1.0" encoding="{declared}"?>{text}'.encode(encoding))
    assert talk.title == title


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_blank_lines_may_stand_before_the_xml_declaration(load, encoding):
    content = '\r\n<?xml version="1.0"?>' + schedule("<event><title>Zoë</title></event>")
    assert [talk.title for talk in load(content.encode(encoding))] == ["Zoë"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_json_survives_its_encoding(load, encoding):
    [talk] = load(json.dumps([PRETALX], ensure_ascii=False).encode(encoding))
    assert talk.people[0].name == "Zoë"


def test_missing_and_repeated_ids_and_empty_fields_lose_no_talk(load):
    events = '<event id="1"/><event id="1"/><event id="1.2"/><event/><event id=""><start/></event>'
    assert len(load(schedule(events))) == 5


@pytest.mark.parametrize(
    ("conference", "event", "start", "end"),
    [
        ("", "<start>23:30</start>", "18T23:30+00:00", "19T00:30+00:00"),
        ("", "<start>00:30</start>", "19T00:30+00:00", "19T01:30+00:00"),
        ("", "<start>2:00 PM</start>", "18T14:00Z", "18T15:00Z"),
        ("", "<start>12 p.m.</start>", "18T12:00Z", "18T13:00Z"),
        ("", "<start>12:30am</start>", "19T00:30Z", "19T01:30Z"),
        ("<timezone>Asia/Tokyo</timezone>", "<start>10:00</start>", "18T01:00Z", "18T02:00Z"),
        (
            "<time_zone_name>Unknown</time_zone_name>",
            "<date>2027-05-18T10:00:00Z</date>",
            "18T10:00Z",
            "18T11:00Z",
        ),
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
    ("event", "end"),
    [
        ("<end>23:45</end>", "18T23:45"),
        ("<end>00:30</end>", "19T00:30"),
        ("<end>24:30</end>", "19T00:30"),
        ("<duration>45 min</duration>", "18T23:45"),
        ("<duration>PT1H30M</duration>", "19T00:30"),
    ],
)
def test_a_talk_gets_its_true_end(load, event, end):
    [talk] = load(schedule(f"<event><start>23:00</start>{event}</event>"))
    assert talk.end.isoformat() == f"2027-05-{end}:00+00:00"


def test_an_unreadable_start_is_empty_and_does_not_move_the_event(load, host):
    events = '<event id="1"><start>later</start></event><event id="2"><start>10:00</start></event>'
    assert load(schedule(events))[0].start is None
    assert record_of(host, "days.event").start.isoformat() == "2027-05-18T10:00:00+00:00"


@pytest.mark.parametrize(
    "prose",
    [
        "<!-- starts a comment. All after it matters",
        "the <table> element, the <p> element, an <img> and a Vec<i>",
        "`<b>bold</b>`, `<br>` and `<!-- this -->`",
        "```\n<p>One</p>\n```",
        "Q&notes; more",
    ],
)
def test_markup_that_prose_names_stays(prose):
    assert plain_text(prose) == prose
    assert plain_text(f"<p>{prose}</p><!-- note -->") == prose


def test_titles_and_names_lose_their_entities_and_nothing_else(load):
    [talk] = load(
        schedule(
            "<event><title>vector&lt;int> &amp; co: &lt;b>Q&amp;amp;A&lt;/b></title>"
            "<persons><person>O&amp;#39;Brien</person></persons></event>"
        )
    )
    assert (talk.title, talk.people[0].name) == ("vector<int> & co: <b>Q&A</b>", "O'Brien")


@pytest.mark.parametrize(
    "content",
    [
        '[{"code": "A", "speakers": [{"first_name": "Ann", "last_name": "Lee"}]}]',
        schedule(
            "<event><person><first_name>Ann</first_name><last_name>Lee</last_name></person></event>"
        ),
        schedule("<event><persons>Ann Lee</persons></event>"),
    ],
)
def test_a_speaker_is_kept_however_the_name_is_given(load, content):
    [talk] = load(content)
    assert [person.name for person in talk.people] == ["Ann Lee"]


@pytest.mark.parametrize(
    ("address", "link"),
    [
        ("/system/a.pdf", "https://days.example/2027/system/a.pdf"),
        ("/media/a.pdf", "https://days.example/media/a.pdf"),
        ("https://other.example/a.pdf", "https://other.example/a.pdf"),
        ("/attachments/original/missing.png", ""),
        ("http://[broken", "http://[broken"),
    ],
)
def test_an_attachment_gets_a_whole_address(load, host, address, link):
    event = f'<event id="1"><attachment href="{address}"/></event>'
    load(schedule(event, "<base_url>https://days.example/2027</base_url>"))
    assert record_of(host, "days.talk.1.attachment.1").description == link


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("<p>One &amp; <b>two</b></p>\n<p>Three<br/>four</p>", "One & two\n\nThree\nfour"),
        ('<ul><li><a href="x?a>b">One</a></li><li>Two</li></ul>', "One\nTwo"),
        ("A<script>alert(1)</script><!-- note -->B", "AB"),
        ("One<p>Two<br>three Vec<i> <i>four</i>", "One\n\nTwo\nthree Vec<i> four"),
        ("<p>```a</p><p>b```</p>", "```a\n\nb```"),
        ("<p>It`s</p><p>Bob`s</p>", "It`s\n\nBob`s"),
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


def test_a_talk_that_is_given_twice_keeps_both_times(load):
    slots = [{"start": START}, {"start": "2027-05-19T10:00:00+02:00"}]
    talks = load(json.dumps([{"code": "A", "slots": slots}]))
    assert [talk.start.day for talk in talks] == [18, 19]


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
        (b"<schedule>\xc3\xa9\ncaf\xe9</schedule>", "line 2 has bytes that are not in its"),
        (b'<?xml version="1.0" encoding="ISO-8859-1"?><schedule>\x80</schedule>', "windows-1252"),
        (b'["caf\xe9"]', "byte 6 is not UTF-8"),
        (
            schedule("<event><start>10:00</start></event>", "<time_zone_name>X</time_zone_name>"),
            'time zone "X" is unknown',
        ),
        (json.dumps({"count": 120, "next": "?page=2", "results": [PRETALX]}), "1 of 120 talks"),
        (json.dumps({"count": 51, "next": None, "results": [PRETALX]}), "1 of 51 talks"),
        ('[{"code": "A", "speakers": ["XYZ123"]}]', r"its speakers\. .*\?expand=speakers,"),
        ('[{"code": "A", "track": 17}]', "ids of its tracks"),
        ('[{"code": "A", "slots": [991]}]', "ids of its slots"),
        ('[{"code": "A", "slots": [{"room": 5}]}]', "ids of its rooms"),
        ('[{"code": "A", "resources": [3]}]', "ids of its resources"),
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


@pytest.mark.outside
def test_real_attachments_lie_beneath_the_base_url(load, host):
    load((DATA / "frab-camp2019.json").read_bytes())
    with host.snapshot() as snapshot:
        keys = [key for key in snapshot.walk(None, None, 9999).keys if ".attachment." in key]
    folder = "https://fahrplan.events.ccc.de/camp/2019/Fahrplan/system/event_attachments/"
    links = [record_of(host, key).description[: len(folder)] for key in keys]
    assert sorted(links) == [""] + [folder] * 11
