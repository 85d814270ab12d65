"""Searches for a talk that the visitor knows of, in seven kinds, and how well they went."""

import random
import re
from collections import defaultdict
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from pushsync_plugin.demo.programmes.from_json import read_json
from pushsync_plugin.demo.programmes.from_xml import read_xml
from pushsync_plugin.demo.programmes.plain_text import plain_text
from pushsync_plugin.records import PUBLIC, Person, Record

DATA = Path(__file__).parents[2] / "shared/data"
PROGRAMMES = ("fosdem-2024.xml", "frab-camp2019.json", "pretalx-democon.json")
ENDINGS = [
    ("ies", "y"),
    ("ing", ""),
    ("ed", ""),
    ("ss", "sses"),
    ("s", ""),
    ("y", "ies"),
    ("", "s"),
]


class Search(NamedTuple):
    kind: str
    words: str
    key: str
    """That of the talk which is wanted."""


class Score(NamedTuple):
    found: float
    """The share of searches with the talk among the first ten."""
    reciprocal_rank: float
    by_kind: dict[str, tuple[float, float]]


def real_talks(programmes=PROGRAMMES):
    """The talks as public records, with keys from "talk-0" on. No two have the same title."""
    talks = {}
    for name in programmes:
        read = read_xml if name.endswith(".xml") else read_json
        for talk in read((DATA / name).read_bytes()).talks:
            talks.setdefault(talk.title.casefold(), talk)
    return [
        Record(
            f"talk-{number}",
            "contribution",
            talk.title,
            plain_text(talk.abstract or talk.description),
            location=talk.room,
            people=tuple(Person(name) for name in talk.speakers if name.strip()),
            keywords=tuple(talk.keywords),
            language=talk.language,
            readers=PUBLIC,
        )
        for number, talk in enumerate(talks.values())
    ]


def known_talk_searches(talks, each=100, seed=1):
    """As many searches of each kind. Words are picked by chance, not for being rare."""
    chance, searches = random.Random(seed), []
    usable = [
        talk
        for talk in talks
        if talk.people and len(_words(talk.description)) >= 3
        if len(_words(talk.title)) >= 2 and max(map(len, _words(talk.title))) >= 6
    ]
    for talk in chance.sample(usable, min(each, len(usable))):
        title = _words(talk.title)
        long = chance.choice([word for word in title if len(word) >= 6])
        other = chance.choice([word for word in title if word != long])
        kinds = {
            "whole title": talk.title,
            "two words of the title": " ".join(chance.sample(title, 2)),
            "three words of the abstract": " ".join(chance.sample(_words(talk.description), 3)),
            "speaker and a word": f"{talk.people[0].name.split()[-1]} {chance.choice(title)}",
            "another form": f"{other} {_another_form(long)}",
            "unfinished word": f"{other} {long[: max(4, len(long) - 3)]}",
            "slip": f"{other} {_slip(long, chance)}",
        }
        searches += [Search(kind, words, talk.key) for kind, words in kinds.items()]
    return searches


def score(searches, first_ten):
    """`first_ten(words)` gives the keys on the first page, in their order."""
    ranks = defaultdict(list)
    for search in searches:
        keys = list(first_ten(search.words))[:10]
        ranks[search.kind].append(1 / (keys.index(search.key) + 1) if search.key in keys else 0)
    by_kind = {kind: (mean(map(bool, each)), mean(each)) for kind, each in ranks.items()}
    return Score(*map(mean, zip(*by_kind.values(), strict=True)), by_kind)


def _words(text):
    return list(dict.fromkeys(re.findall(r"\b[^\W\d_]{4,}\b", text.lower())))


def _another_form(word):
    old, new = next(pair for pair in ENDINGS if word.endswith(pair[0]))
    return word.removesuffix(old) + new


def _slip(word, chance):
    place, letter = chance.randrange(1, len(word) - 1), chance.choice("aeioustrn")
    head, here, then, tail = word[:place], word[place], word[place + 1], word[place + 2 :]
    middles = [then + here, then, letter + then, letter + here + then]
    return head + chance.choice(middles) + tail
