import pytest

from pushsync_plugin.demo.editor import MAX_DEPTH


def test_the_api_needs_the_token(app, tree):
    for headers in ({}, {"Authorization": "Bearer wröng"}):
        reply = app.test_client().delete("/api/objects/talk", headers=headers)
        assert (reply.status_code, list(reply.json)) == (401, ["error"])


def test_only_its_owner_reads_the_token(app, tmp_path):
    assert (tmp_path / "token").stat().st_mode & 0o777 == 0o600


def test_what_get_returns_can_be_put_back_unchanged(api, tree, heard):
    extras = {"speakers": ["Zoë"], "start": "2030-01-02", "expires": 4e9, "read": ["user:u"]}
    api.put("/api/objects/talk", json=tree["talk"] | extras)
    stored = api.get("/api/objects/talk").json
    assert stored["start"] == "2030-01-02T00:00:00+00:00"
    assert stored["speakers"] == [{"name": "Zoë", "affiliation": "", "role": "speaker"}]
    heard.clear()
    assert api.put("/api/objects/talk", json=stored).status_code == 200
    assert heard == []


@pytest.mark.parametrize(
    ("key", "change", "signals"),
    [
        ("talk", {"title": "New"}, [("modified", "talk", False)]),
        ("event", {"title": "New"}, [("modified", "event", True)]),
        ("event", {"description": "New"}, [("modified", "event", False)]),
        ("event", {"parent": "closed"}, [("moved", "event", False)]),
        ("open", {"read": []}, [("protection_changed", "open", False)]),
        ("talk", {"expires": "2031-01-01T00:00Z"}, [("protection_changed", "talk", False)]),
    ],
)
def test_a_put_signals_only_what_changed(api, tree, heard, key, change, signals):
    api.put(f"/api/objects/{key}", json=tree[key] | change)
    assert heard == signals


def test_a_list_signals_each_new_subtree_once(api, heard):
    entries = [
        {"key": "b", "type": "event", "parent": "a", "title": ""},
        {"key": "a", "type": "category", "parent": None, "title": ""},
    ]
    assert api.post("/api/objects", json=entries).json == {"objects": 2, "created": 2}
    assert heard == [("created", "a", True)]


def test_a_put_empties_what_it_leaves_out_but_for_the_parent_and_derived_fields(api, tree):
    api.put("/api/objects/talk", json=tree["talk"] | {"description": "Old", "language": "fr"})
    api.put("/api/objects/talk", json={"type": "contribution", "title": "Talk"})
    stored = api.get("/api/objects/talk").json
    assert (stored["description"], stored["language"], stored["parent"]) == ("", "fr", "event")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"parent": "talk"}, "beneath itself"),
        ({"parent": "event"}, "beneath itself"),
        ({"parent": "nowhere"}, '"nowhere"'),
        ({"type": "evnt"}, 'Did you mean "event"'),
        ({"title": None}, '"title"'),
        ({"title": 7}, '"title"'),
        ({"read": "anonymous"}, "a list"),
        ({"read": ["staff"]}, "group:ID"),
        ({"read": ["everything"]}, "group:ID"),
        ({"readers": ["group:staff"]}, 'Did you mean "read"'),
        ({"start": "01/02/2030"}, '"start"'),
        ({"start": "0001-01-01T00:00+05:00"}, '"start"'),
        ({"expires": True}, '"expires"'),
        ({"speakers": [3]}, '"speakers"'),
    ],
)
def test_one_bad_object_refuses_the_whole_list(api, host, tree, heard, change, cause):
    before = host.db.lastTransaction()
    reply = api.post("/api/objects", json=[tree["talk"] | {"title": "New"}, tree["event"] | change])
    assert reply.status_code == 400
    assert cause in reply.json["error"]
    assert (host.db.lastTransaction(), heard) == (before, [])


@pytest.mark.parametrize("body", [b"", b"{", b"[]", b"7", b"\xff", b"[" * 100_000])
def test_a_body_that_is_no_object_is_refused(api, body):
    for path in ("/api/objects/key", "/api/groups/id"):
        reply = api.put(path, data=body)
        assert (reply.status_code, list(reply.json)) == (400, ["error"])


def test_a_tree_may_be_as_deep_as_stated_and_no_deeper(api, host):
    chain = [
        {"key": f"k{level}", "type": "event", "parent": f"k{level - 1}", "title": ""}
        for level in range(MAX_DEPTH + 1)
    ]
    chain[0]["parent"] = None
    assert "levels deep" in api.post("/api/objects", json=chain).json["error"]
    assert api.post("/api/objects", json=chain[-2::-1]).status_code == 200
    with host.snapshot() as snapshot:
        [record] = snapshot.load([chain[-2]["key"]], "anonymous").values()
    assert len(record.path) == MAX_DEPTH - 1
    assert api.delete("/api/objects/k0").json["deleted"] == MAX_DEPTH


def test_deleting_takes_all_beneath_and_a_new_object_of_that_key_starts_empty(api, tree):
    assert api.delete("/api/objects/event").json["deleted"] == 2
    assert api.delete("/api/objects/talk").status_code == 404
    api.put("/api/objects/event", json=tree["event"])
    assert api.delete("/api/objects/event").json["deleted"] == 1


@pytest.mark.parametrize("key", ["a/b", "/a//b/", "é 日本?#%", "a\nb"])
def test_any_text_is_a_key(api, host, key):
    api.post("/api/objects", json=[{"key": key, "type": "event", "title": "Odd"}])
    with host.snapshot() as snapshot:
        url = snapshot.load([key], "anonymous")[key].url
        assert snapshot.key_for_url(url) == key
    assert "Odd" in api.get(url).text
    assert api.delete(url.replace("/view/", "/api/objects/")).json["key"] == key


def test_a_group_signals_only_when_its_members_change(api, heard):
    for members in (["a", "b"], ["b", "a"]):
        api.put("/api/groups/team", json={"members": members})
    assert heard == [("membership_changed", "group:team", False)]
    assert api.get("/api/groups/team").json["members"] == ["a", "b"]


def test_a_file_reaches_the_record_and_outlives_the_snapshot(api, host, tree, heard):
    for _ in range(2):
        api.put("/api/objects/talk/file?name=slides.pdf", data=b"%PDF")
    assert heard == [("modified", "talk", False)]
    with host.snapshot() as snapshot:
        file = snapshot.load(["talk"], "anonymous")["talk"].file
    with file.open() as content:
        assert (file.mime_type, file.size, content.read()) == ("application/pdf", 4, b"%PDF")
    api.delete("/api/objects/talk/file")
    assert api.get("/api/objects/talk/file").status_code == 404


def test_after_disabling_and_a_pack_no_pickle_names_the_plugins_storage(api, host, tree, tmp_path):
    host.manager.enable()
    api.put("/api/objects/talk", json=tree["talk"] | {"title": "Logged"})
    assert b"pushsync_plugin.storage" in (tmp_path / "Data.fs").read_bytes()
    host.manager.disable()
    assert api.post("/api/pack").status_code == 200
    assert b"pushsync_plugin.storage" not in (tmp_path / "Data.fs").read_bytes()
    assert api.put("/api/objects/talk", json=tree["talk"]).status_code == 200
