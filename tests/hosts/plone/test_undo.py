"""Zope's Undo tab, with jobs at work between the edits."""

from pushsync_plugin.records import ANONYMOUS

DATABASE = "/Control_Panel/Database/main"
JSON = {"Accept": "application/json"}


def rows(client):
    page = client.get(f"{DATABASE}/manage_UndoForm").html
    return [box["value"] for box in page.select("[name='transaction_info:list']")]


def test_the_tab_lists_the_editors_work_and_an_older_edit_can_be_undone(editor, job, client):
    keys, held = [editor.add(f"page-{number}") for number in range(25)], job.add_agent(ANONYMOUS)
    for number in range(25):
        client.patch_json(f"/Plone/page-{number}", {"rights": "Ours"}, headers=JSON)
        held()
    edited = [row.partition("/Plone/page-")[2].partition("/")[0] for row in rows(client)]
    assert edited == [str(number) for number in reversed(range(5, 25))]

    # Plone itself cannot undo an edit once another has changed the same index.
    for name in ("page-0", "page-1"):
        with editor.editing() as site:
            site[name].title = "Mistake"
            site[name].reindexObject(["getId"], update_metadata=0)
        held()
    token = client.get("/Plone/@@authenticator/token").text
    form = {"transaction_info:list": rows(client)[1], "_authenticator": token}
    client.post(f"{DATABASE}/manage_undo_transactions", form, status=302)
    assert [held()[key].title for key in keys[:2]] == ["Page-0", "Mistake"]
