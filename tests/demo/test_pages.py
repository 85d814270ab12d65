import re
from io import BytesIO

import pytest

from tests.demo.visitor import Visitor


def test_saving_an_untouched_form_changes_nothing(editor, host, heard):
    chair = {"name": "A; B", "role": "chair"}
    host.edit(lambda site: site.update("neutrinos", speakers=[chair], description="a\r\nb "))
    heard.clear()
    assert editor.submit("/edit/neutrinos").status_code == 303
    assert heard == []


def test_an_editor_adds_uploads_moves_and_deletes(editor):
    page = editor.submit("/add/neutrinos", type="attachment", title="<b>Slides</b>").location
    key = page.removeprefix("/view/")
    editor.submit(f"/upload/{key}", file=(BytesIO(b"<script>"), "é.html"))
    with editor.get(f"/file/{key}") as download:
        assert download.data == b"<script>"
        assert download.headers["Content-Disposition"].startswith("attachment")
    editor.submit(f"/move/{key}", parent="budget")
    assert "&lt;b&gt;Slides" in editor.get("/view/budget").text
    assert editor.submit(f"/delete/{key}").location == "/view/budget"
    assert editor.get(page).status_code == 404


def test_a_refused_form_names_the_cause_and_keeps_what_was_typed(editor):
    reply = editor.submit("/edit/neutrinos", title="Kept", start="soon")
    assert reply.status_code == 400
    assert "Expected a date" in reply.text
    assert 'value="Kept"' in reply.text


def test_leaving_the_staff_group_closes_its_pages(app, editor):
    staff = Visitor(app, "staff")
    pages = ("/view/budget", "/search/staff")
    assert [staff.get(page).status_code for page in pages] == [200, 200]
    editor.submit("/groups?id=staff", members="admin, editor")
    assert [staff.get(page).status_code for page in pages] == [404, 403]


def test_a_visitor_sees_nothing_protected(app, editor):
    visitor = Visitor(app)
    assert "Staff meetings" not in visitor.get("/").text
    assert "committee" not in visitor.get("/view/search-days").text
    editor.submit("/protect/honest-index", mode="listed")
    assert visitor.get("/file/honest-index-notes").status_code == 404
    assert visitor.get("/search/staff?q=budget").status_code == 403


def test_a_change_needs_an_editor_and_the_forms_token(app, editor):
    assert editor.client.post("/delete/neutrinos").status_code == 400
    assert Visitor(app).client.post("/login", data={"account": "admin"}).status_code == 400
    assert Visitor(app, "staff").submit("/delete/neutrinos").status_code == 403
    assert editor.get("/view/neutrinos").status_code == 200


def test_the_token_counts_as_an_administrators_login(api, tree):
    assert api.post("/delete/closed").status_code == 303
    assert api.get("/api/objects/closed").status_code == 404


def test_the_site_answers_under_no_other_name(app):
    assert app.test_client().get("/login", headers={"Host": "site.example"}).status_code == 400


@pytest.mark.parametrize(
    ("onward", "location"),
    [("/groups", "/groups"), ("//site.example", "/"), ("http://site.example", "/")],
)
def test_logging_in_leads_only_to_this_site(app, onward, location):
    assert Visitor(app).submit(f"/login?next={onward}", account="admin").location == location


def test_a_long_listing_goes_on_over_pages_in_order_of_time_and_names_the_zone(api, tree):
    keys = [f"t{number}" for number in range(250)]
    talk = {"type": "contribution", "parent": "event", "title": ""}
    talks = [
        talk | {"key": key, "start": f"{2000 + number}-01-01T09:00+02:00"}
        for number, key in enumerate(keys)
    ]
    api.post("/api/objects", json=talks)
    first = api.get("/view/event").text
    second = api.get("/view/event" + re.search(r'href="(\?after=[^"]+)"', first)[1]).text
    assert re.findall(r'href="/view/(t\d+)"', first + second) == keys
    assert "09:00 UTC+02:00" in first
