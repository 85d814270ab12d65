"""Real programmes, through the command line, to three kinds of receiver."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from lxml import etree

from tests.receivers.invenio import Invenio
from tests.receivers.webhook import WebhookReceiver

DATA = Path(__file__).parents[3] / "shared/data"
PUSHSYNC = Path(sys.executable).with_name("pushsync")


def talks_in(file):
    """Titles and speakers, read apart from the site's own loader."""
    if file.suffix == ".xml":
        return [
            (talk.findtext("title"), [each.text for each in talk.iterfind("persons/person")])
            for talk in etree.parse(file).iterfind("day/room/event")
        ]
    days = json.loads(file.read_bytes())["schedule"]["conference"]["days"]
    return [
        (talk["title"], [each.get("public_name") or each["name"] for each in talk["persons"]])
        for day in days
        for room in day["rooms"].values()
        for talk in room
    ]


def tidy(talks):
    return sorted((title.split(), [name.split() for name in names]) for title, names in talks)


@contextmanager
def serving(folder, programme):
    command = [PUSHSYNC, "demo", "--bare", "--port=0", "--dir", folder, "--load", programme]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as site:
        try:
            assert "http://" in site.stdout.readline()
            yield
        finally:
            site.terminate()


@pytest.mark.outside
@pytest.mark.parametrize(
    ("name", "count"),
    [("fosdem-2024.xml", 674), ("frab-camp2019.json", 79), ("pretalx-democon.json", 36)],
)
def test_every_talk_reaches_all_three_intact_and_only_once(name, count, tmp_path):
    def pushsync(*arguments):
        command = [PUSHSYNC, "--host", f"demo:{tmp_path}/site", *arguments]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    index = tmp_path / "index.sqlite"
    with serving(tmp_path / "site", DATA / name), Invenio() as invenio, WebhookReceiver() as hook:
        agents = {"sqlite": {"path": index}, "invenio": invenio.settings, "webhook": hook.settings}
        for kind, settings in agents.items():
            pushsync("agent", "add", kind, kind, *(f"--set={k}={v}" for k, v in settings.items()))
        pushsync("run")
        sent = len(invenio.files), len(hook.batches), index.read_bytes()
        invenio.catch_up()
        pushsync("run")
        assert (len(invenio.files), len(hook.batches), index.read_bytes()) == sent
        statuses = json.loads(pushsync("status", "--json"))
        assert [(each["backlog"], each["failed"]) for each in statuses] == [(0, 0)] * 3

    talks = {
        key: (record["title"], [each["name"] for each in record["people"]], record["description"])
        for key, record in hook.records.items()
        if record["type"] == "contribution"
    }
    assert len(talks) == count
    assert tidy(talk[:2] for talk in talks.values()) == tidy(talks_in(DATA / name))
    assert talks == {
        key: (record["245__a"][0], record.get("700__a", []), "".join(record.get("520__a", ())))
        for key, record in invenio.records.items()
        if record["980__b"] == ["contribution"]
    }
    with closing(sqlite3.connect(index)) as db:
        query = "SELECT key, title, people, description FROM records WHERE type = 'contribution'"
        assert talks == {
            key: (title, [each["name"] for each in json.loads(people)], description)
            for key, title, people, description in db.execute(query)
        }
    schema = etree.XMLSchema(file=DATA / "MARC21slim.xsd")
    for file in invenio.files:
        schema.assertValid(etree.fromstring(file))
