"""The formats of a file drop."""

import csv
import io
import json

from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree

from pushsync_plugin.formats.json import JsonFormat
from pushsync_plugin.formats.tsv import TsvFormat, unguarded
from pushsync_plugin.formats.xml import XmlFormat
from pushsync_plugin.records import Person, Record


def as_file(format, record):
    return format.records([format.render(record)])


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text(st.sampled_from("=+-@'\"\t\r\n ,;a1é\\"), max_size=6))
def test_any_text_comes_back_from_its_cell_and_is_never_a_formula(text):
    table = as_file(TsvFormat(), Record("k", "talk", text, people=(Person(text),))).decode()
    [row] = csv.DictReader(io.StringIO(table, newline=""), dialect="excel-tab")
    assert unguarded(row["title"]) == text
    assert json.loads(row["people"])[0]["name"] == text
    assert not row["title"].lstrip().startswith(tuple("=+-@"))


def test_a_comma_cannot_start_a_new_cell():
    assert b'\t"a,=1+1"\t' in TsvFormat().render(Record("k", "talk", "a,=1+1"))


def test_a_field_that_is_left_out_has_no_column_or_element():
    for format in (TsvFormat(["people"]), XmlFormat(["people"])):
        assert b"people" not in as_file(format, Record("k", "talk", people=(Person("Ada"),)))


def test_markup_and_control_characters_stay_text_in_xml():
    record = Record("k", "talk", "<b>&\x0b]]>", people=(Person("Ada"),), extra={"a <b>": [1]})
    [element] = etree.fromstring(as_file(XmlFormat(), record))
    assert element.findtext("title") == "<b>& ]]>"
    assert element.findtext("people/person/name") == "Ada"
    assert json.loads(element.findtext("extra")) == record.extra


NARROW = Record("k", "talk", readers=("user:1",), audiences=(("group:a", "user:1"), ("group:b",)))


def test_audiences_are_elements_in_xml_and_no_column_in_a_table():
    audiences = etree.fromstring(XmlFormat().render(NARROW)).iterfind("audiences/audience")
    assert tuple(tuple(grant.text for grant in each) for each in audiences) == NARROW.audiences
    table = io.StringIO(as_file(TsvFormat(), NARROW).decode())
    [row] = csv.DictReader(table, dialect="excel-tab")
    assert (row["readers"], list(row)[-1]) == ('["user:1"]', "extra")


def test_leaving_out_readers_leaves_out_audiences():
    assert b"user:1" not in JsonFormat(omit=["readers"]).render(NARROW)
