import json
from pathlib import Path

import pytest

from pushsync_plugin.processing.language import LanguageDetector
from pushsync_plugin.records import Record


@pytest.fixture(scope="module")
def language_of():
    detector = LanguageDetector()
    return lambda **fields: detector.process(Record("key", "talk", **fields)).get("language")


@pytest.mark.parametrize(
    ("fields", "language"),
    [
        ({"title": "How we keep the search engine in step with the site"}, "en"),
        ({"title": "slides.pdf", "text": "Wir zeigen, wie die Suche aktuell bleibt."}, "de"),
        ({"description": "Bonjour à tous, nous parlons des moteurs de recherche."}, "fr"),
        ({"title": "今天我们讨论搜索引擎的设计与实现。"}, "zh"),
        ({"title": "slides.pdf"}, None),
        ({"title": "12:30 2024-02-03"}, None),
        ({}, None),
    ],
)
def test_it_names_a_language_only_when_there_is_enough_to_go_by(language_of, fields, language):
    assert language_of(**fields) == language


@pytest.mark.outside
def test_it_agrees_with_the_organisers_of_a_bilingual_conference(language_of):
    programme = Path(__file__).parents[3] / "shared/data/frab-camp2019.json"
    days = json.loads(programme.read_bytes())["schedule"]["conference"]["days"]
    talks = [talk for day in days for room in day["rooms"].values() for talk in room]
    pairs = [
        (language_of(title=t["title"], description=t["abstract"]), t["language"]) for t in talks
    ]
    guessed = [pair for pair in pairs if pair[0]]
    assert len(guessed) > 0.9 * len(talks)
    assert set(guessed) == {("de", "de"), ("en", "en")}
