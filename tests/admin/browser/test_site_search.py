"""The sample site's search box in Chromium, at a desk and on a phone."""

import pytest
from playwright.sync_api import expect

from pushsync_plugin.search import search_state, switch_on

pytestmark = pytest.mark.outside

TALKS = [
    {"key": f"talk{n}", "parent": "event", "title": f"Travel policies {n}", "speakers": ["Ada"]}
    for n in range(11)
]
MINUTES = {
    "key": "minutes",
    "parent": "board",
    "title": "Minutes",
    "description": f"Our <b>policy</b> on pay is at https://example.org/{'long' * 40}",
    "speakers": ["Grace"],
}


@pytest.mark.parametrize("width", [1280, 360])
def test_a_visitor_finds_narrows_and_pages_through_what_they_may_read(site, log_in, width):
    entries = [each | {"type": "contribution"} for each in (*TALKS, MINUTES)]
    site.edit(lambda editor: editor.put_all(entries))
    site.manager.enable()
    switch_on(site)
    site.manager.run("search")
    assert search_state(site).serving
    page = log_in("/login?next=/search", viewport={"width": width, "height": 740})
    hits, filters = page.get_by_role("listitem"), page.get_by_label("Filters")

    def search():
        page.get_by_role("link", name="Search", exact=True).click()
        page.get_by_label("Words to find").fill("policy")
        page.keyboard.press("Enter")

    search()
    expect(page.get_by_role("status")).to_have_text("12 results")
    expect(hits.first.locator("mark")).to_have_text("policies")
    page.get_by_role("link", name="Next").click()
    expect(hits).to_have_count(2)

    filters.get_by_role("link", name="Grace").click()
    expect(hits).to_have_count(1)
    expect(hits).to_contain_text("Our <b>policy</b> on pay")
    assert page.evaluate("document.documentElement.scrollWidth") <= width

    page.get_by_role("button", name="Log out").click()
    expect(page.get_by_role("link", name="Log in")).to_be_visible()
    search()
    expect(page.get_by_role("status")).to_have_text("11 results")
    expect(filters).to_contain_text("Ada")
    expect(filters).not_to_contain_text("Grace")
