"""Zope's Undo tab, with jobs at work between the edits."""

from pushsync_plugin.records import ANONYMOUS

DATABASE = "/Control_Panel/Database/main"
JSON = {"Accept": "application/json"}


def rows(client, query=""):
    page = client.get(f"{DATABASE}/manage_UndoForm{query}").html
    return [box["value"] for box in page.select("[name='transaction_info:list']")]


def test_the_tab_lists_the_editors_work_and_an_older_edit_can_be_undone(editor, job, client):
    keys, held = [editor.add(f"page-{number}") for number in range(25)], job.add_agent(ANONYMOUS)
    for number in range(25):
        client.patch_json(f"/Plone/page-{number}", {"rights": "Ours"}, headers=JSON)
        held()
    # Opening the tab may be a commit too, and then the second page repeats the first's last row.
    pages = rows(client) + rows(client, "?first_transaction:int=20&last_transaction:int=26")
    listed = list(dict.fromkeys(pages))[:25]
    edited = [row.partition("/Plone/page-")[2].partition("/")[0] for row in listed]
    assert edited == [str(number) for number in reversed(range(25))]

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
