import json

import pytest

from pushsync_plugin.extractors.announcements import Announcement, sort_out


def said(**fields):
    return json.dumps({"name": "previews", "rules": ["added image/*"]} | fields).encode()


def test_repeats_count_once_and_other_rules_under_one_name_are_another_offer():
    heard = sort_out([said(version=1), said(rules="added  */*"), said(version=2), said(version=1)])
    assert heard.announcements == [
        Announcement("previews", ("added */*",)),
        Announcement("previews", ("added image/*",), version="1"),
    ]
    assert len({each.offer for each in heard.announcements}) == 2


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "not JSON"),
        (b"\xff\xfe{", "not JSON"),
        (b"[" * 5000, "not JSON"),
        (b"[]", 'needs a "name"'),
        (said(name="../Other\x1b"), 'not "../Other "'),
        (said(description="x" * 10_000), "larger than 10,000 bytes"),
        (said(rules=None), 'previews: "rules" must list'),
        (said(rules=[]), "must list"),
        (said(rules=["added"] * 51), "must list"),
        (said(rules=[" "]), "must be text"),
        (said(rules=[{"file": "image/*"}]), "must be text"),
        (said(rules=["type:image;added"]), "semicolon"),
        (said(rules=["aded image/*"]), 'Did you mean "added"'),
        (said(rules=[">lots"]), "not a size"),
    ],
    ids=lambda value: repr(value[-25:]),
)
def test_a_malformed_announcement_is_ignored_with_its_cause_and_hides_no_other(body, cause):
    heard = sort_out([body, said(name="sound")])
    assert [each.name for each in heard.announcements] == ["sound"]
    [ignored] = heard.ignored
    assert cause in ignored
