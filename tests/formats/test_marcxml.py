import io
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree

from pushsync_plugin.errors import SettingError
from pushsync_plugin.formats.marcxml import IMarcSettings, MarcXmlFormat
from pushsync_plugin.records import PUBLIC, Ancestor, File, Person, Record
from pushsync_plugin.settings import resolve_settings, update_settings

XSD = Path(__file__).parents[3] / "shared/data/MARC21slim.xsd"
START = datetime(2024, 2, 3, 9, 30, tzinfo=timezone(timedelta(hours=1)))
CATEGORY, EVENT = Ancestor("c", "Physics", "category"), Ancestor("e", "ICHEP", "event")
TALK = Record(
    "t",
    "contribution",
    "Žlutý <kůň> & 東京",
    "First line\r\nSecond line",
    url="https://example.org/t?a=1&b=2",
    path=(CATEGORY, EVENT),
    start=START,
    end=START + timedelta(hours=1),
    location="Hall 1",
    people=(Person("Ada", "CERN", "speaker"), Person("Bo")),
    keywords=("higgs", "", "boson"),
    language="cs",
    readers=PUBLIC,
)
SLIDES = File("slides.pdf", "application/pdf", 12, "digest", io.BytesIO)

texts = st.text(st.characters(exclude_categories=()) | st.sampled_from("\0\x0b\ud800\uffff<&\r "))
records = st.builds(
    Record,
    key=texts.filter(bool),
    type=st.sampled_from(["event", "contribution", "subcontribution", "attachment"]) | texts,
    title=texts,
    description=texts,
    text=texts,
    path=st.tuples(st.builds(Ancestor, texts, texts, st.just("event"))),
    start=st.none() | st.just(START),
    people=st.tuples(st.builds(Person, texts, texts, texts)),
    keywords=st.tuples(texts),
    file=st.none() | st.just(SLIDES),
    readers=st.just(PUBLIC),
)
quick = settings(max_examples=100, derandomize=True, deadline=None, database=None)


def marc(**typed):
    return MarcXmlFormat(resolve_settings(IMarcSettings, update_settings(IMarcSettings, {}, typed)))


def fields(payload):
    return [
        (field.get("tag") + field.get("ind1") + field.get("ind2")).replace(" ", "_")
        + "".join(f" ${subfield.get('code')} {subfield.text}" for subfield in field)
        for field in etree.fromstring(payload).iter("{*}datafield")
    ]


def values(payload, tag):
    return [each.text for each in etree.fromstring(payload).iterfind(f"*[@tag='{tag}']/*")]


def test_a_talk_has_the_usual_fields():
    assert fields(marc().render(TALK)) == [
        "041__ $a cze",
        "111__ $a ICHEP",
        "245__ $a Žlutý <kůň> & 東京",
        "518__ $d 2024-02-03T09:30:00+01:00/2024-02-03T10:30:00+01:00 $p Hall 1",
        "520__ $a First line\r\nSecond line",
        "653__ $a higgs",
        "653__ $a boson",
        "700__ $a Ada $e speaker $u CERN",
        "700__ $a Bo",
        "773__ $t ICHEP $w e",
        "8564_ $u https://example.org/t?a=1&b=2",
        "970__ $a t",
        "980__ $a PUSHSYNC $b contribution",
    ]


def test_an_event_is_its_own_meeting():
    event = replace(TALK, type="event", title="ICHEP", path=(CATEGORY,))
    assert "111__ $a ICHEP $c Hall 1 $d 2024-02-03" in fields(marc().render(event))


def test_an_attachment_names_its_file_its_meeting_and_its_parent():
    path = (*TALK.path, Ancestor("t", "A talk", "contribution"))
    record = Record(
        "f", "attachment", url="https://x.org/f", path=path, file=SLIDES, readers=PUBLIC
    )
    assert fields(marc().render(record))[:3] == [
        "111__ $a ICHEP",
        "773__ $t A talk $w t",
        "8564_ $u https://x.org/f $y slides.pdf $q application/pdf $s 12",
    ]


def test_tags_can_be_overridden():
    found = fields(marc(tags="Title = 246; people=1001_").render(TALK))
    assert {"246__ $a Žlutý <kůň> & 東京", "1001_ $a Bo"} <= set(found)
    assert not [field for field in found if field.startswith(("245", "700"))]


def test_keys_can_match_those_that_the_receiver_has():
    format = marc(key_pattern="SITE.{key}; event- -> INDICO.{key}; event-x- -> X{key}")
    keys = ["talk-1", "event-7", "event-x-7"]
    assert [format.external_key(key) for key in keys] == ["SITE.talk-1", "INDICO.7", "X7"]
    assert values(format.render(TALK), 773) == ["ICHEP", "SITE.e"]


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("tags", "titel=246", 'Did you mean "title"'),
        ("tags", "title=001", "010 to 999"),
        ("tags", "title", "010 to 999"),
        ("tags", "keywords=980", "cannot share tag 980"),
        ("tags", "key=245", "cannot share tag 245"),
        ("key_pattern", "SITE", "must hold {key} once"),
        ("key_pattern", "{type}.{key}", "no other braces"),
    ],
)
def test_a_wrong_override_is_explained(name, value, cause):
    with pytest.raises(SettingError, match=cause):
        marc(**{name: value})


def test_characters_that_xml_cannot_hold_become_spaces():
    payload = marc().render(replace(TALK, title="a\0b\x0bc\ud800d\uffff🎉"))
    assert values(payload, 245) == ["a b c d 🎉"]


def test_keys_that_xml_cannot_hold_stay_apart():
    keys = ["a", "a ", "a\0", "a\1", "a\n", "a\ud800"]
    assert len({values(marc().render(replace(TALK, key=key)), 970)[0] for key in keys}) == len(keys)


@pytest.mark.parametrize("text", ["wörd " * 30_000, "東" * 50_000], ids=["words", "no spaces"])
def test_long_text_is_spread_over_fields_that_invenio_can_store(text):
    pieces = values(marc().render(replace(TALK, description=text)), 520)
    assert "".join(pieces) == text
    assert max(len(piece.encode()) for piece in pieces) <= 65_535


@quick
@given(records)
def test_any_text_renders_as_one_record(record):
    format = marc()
    [element] = etree.fromstring(format.document([format.render(record)]))
    assert values(etree.tostring(element), 970) == [format.external_key(record.key)]


@pytest.mark.outside
@quick
@given(records)
def test_any_record_and_its_deletion_are_valid_marcxml(record):
    schema = etree.XMLSchema(file=XSD)
    format = marc(tags="people=1001_")
    payloads = [format.render(record), format.render(TALK), format.deletion("k")]
    for document in (*payloads, format.document(payloads)):
        schema.assertValid(etree.fromstring(document))


@pytest.mark.parametrize(
    ("language", "codes"),
    [("en", ["eng"]), ("de-AT", ["ger"]), ("PT_br", ["por"]), ("fra", ["fre"]), ("??", [])],
)
def test_a_language_has_its_marc_code(language, codes):
    written = fields(marc().render(replace(TALK, language=language)))
    assert [each.removeprefix("041__ $a ") for each in written if each.startswith("041")] == codes
