"""FOSDEM's programme through the real commands. What is expected is read from the file alone."""

import json
import subprocess
import sys
from collections import Counter
from datetime import datetime, timedelta
from itertools import combinations
from pathlib import Path
from xml.etree import ElementTree

import pytest
import requests

from tests.cluster import Command

pytestmark = pytest.mark.outside

FOSDEM = Path(__file__).parents[3] / "shared/data/fosdem-2024.xml"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fosdem") / "site"
    arguments = ["demo", f"--dir={folder}", "--port=0", f"--load={FOSDEM}"]
    site = Command(arguments, folder.with_name("log"), {})
    try:
        site.wait_for("The sample site is at")
        yield folder
    finally:
        site.stop()


def check(folder):
    command = [sys.executable, "-m", "pushsync_plugin", "--host", f"demo:{folder}"]
    report = json.loads(subprocess.check_output([*command, "check", "public", "--json"]))
    return {each["name"]: each for each in report["checks"]}


@pytest.fixture(scope="module")
def results(folder):
    return check(folder)


@pytest.fixture(scope="module")
def talks():
    """By id: the element, its start and its end."""
    found = {}
    for day in ElementTree.parse(FOSDEM).iter("day"):
        for talk in day.iter("event"):
            start = datetime.fromisoformat(f"{day.get('date')} {talk.findtext('start')}")
            hours, minutes = map(int, talk.findtext("duration").split(":"))
            found[talk.get("id")] = talk, start, start + timedelta(hours=hours, minutes=minutes)
    return found


def failing_ids(result):
    assert 0 < result["failed"] == len(result["failing"])
    return {each["record"]["key"].rpartition(".")[2] for each in result["failing"]}


def speakers(talk):
    return [person.text for person in talk.iter("person")]


def ids_where(talks, condition):
    return {number for number, (talk, *_) in talks.items() if condition(talk)}


def clashing(talks, claims):
    return {
        talk.get("id")
        for (one, start, end), (other, its_start, its_end) in combinations(talks.values(), 2)
        if start < its_end and its_start < end and set(claims(one)) & set(claims(other))
        for talk in (one, other)
    }


def test_every_talk_is_checked(results, talks):
    assert results["loadable"]["by_type"]["contribution"]["passed"] == len(talks) == 674


def test_the_clashes_are_those_in_the_file(results, talks):
    assert failing_ids(results["room-free"]) == clashing(talks, lambda t: [t.findtext("room")])
    assert failing_ids(results["speaker-free"]) == clashing(talks, speakers)


def test_the_missing_and_doubled_speakers_are_those_in_the_file(results, talks):
    assert failing_ids(results["has-people"]) == ids_where(talks, lambda t: not speakers(t))
    doubled = ids_where(talks, lambda t: len(set(speakers(t))) < len(speakers(t)))
    assert failing_ids(results["listed-once"]) == doubled


def test_the_repeated_titles_and_placeholders_are_those_in_the_file(results, talks):
    titles = Counter(talk.findtext("title").lower() for talk, *_ in talks.values())
    repeated = ids_where(talks, lambda t: titles[t.findtext("title").lower()] > 1)
    assert failing_ids(results["unique-title"]) == repeated
    stubs = ids_where(talks, lambda t: t.findtext("abstract") in ("<p>TODO:</p>", "<p>test</p>"))
    assert failing_ids(results["no-placeholder"]) == stubs


def test_the_largest_tracks_are_those_in_the_file(results, talks):
    tracks = Counter(talk.findtext("track") for talk, *_ in talks.values())
    shares = results["keywords"]["shares"]
    assert [each["count"] for each in shares] == [count for _, count in tracks.most_common(10)]
    assert all(tracks[each["value"]] == each["count"] for each in shares)


def test_an_example_leads_to_its_page_and_vanishes_with_it(folder, results):
    record = results["no-placeholder"]["failing"][0]["record"]
    assert record["title"] in requests.get(record["url"], timeout=60).text
    address = record["url"].replace("/view/", "/api/objects/")
    login = {"Authorization": f"Bearer {(folder / 'token').read_text()}"}
    requests.delete(address, headers=login, timeout=60).raise_for_status()
    after = check(folder)
    assert [each["record"]["key"] for each in after["still-there"]["failing"]] == [record["key"]]
    assert record["title"] not in json.dumps(after)
