"""The forms that add, edit, move, protect and delete objects, and keep groups."""

import re
import secrets
from collections.abc import Callable, Mapping
from itertools import islice
from typing import Any

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from pushsync_plugin.demo import access, current, uploads
from pushsync_plugin.demo.editor import Editor
from pushsync_plugin.demo.entries import as_entry
from pushsync_plugin.demo.model import CATEGORY, TOP, TYPES
from pushsync_plugin.demo.pages import about
from pushsync_plugin.errors import UsageError
from pushsync_plugin.records import ANONYMOUS

SUGGESTIONS = 200
_PLAIN_FIELDS = ("title", "description", "start", "end", "location", "language")

blueprint = Blueprint("editing", __name__)


@blueprint.before_request
def guard() -> None:
    access.require(access.may_edit(), "editors")
    access.check_csrf()


@blueprint.route("/add", methods=["GET", "POST"], defaults={"key": TOP})
@blueprint.route("/add/<key:key>", methods=["GET", "POST"])
def add(key: str) -> ResponseReturnValue:
    parent = about(key) if key else {}
    usual = TYPES[min(TYPES.index(parent["node"].type) + 1, len(TYPES) - 1)] if key else CATEGORY
    new_key = secrets.token_hex(5)

    def save(editor: Editor) -> None:
        entry = {"type": request.form.get("type"), "parent": key, **_content(request.form)}
        editor.put(new_key, entry)

    return _form("add", {"type": usual}, save, "Added.", new_key, types=TYPES, **parent)


@blueprint.route("/edit/<key:key>", methods=["GET", "POST"])
def edit(key: str) -> ResponseReturnValue:
    page = about(key)
    node = page["node"]
    shown = {field: getattr(node, field) for field in _PLAIN_FIELDS} | {
        "speakers": "\n".join(
            "; ".join(speaker[:2]).removesuffix("; ") for speaker in node.speakers
        ),
        "keywords": "\n".join(node.keywords),
    }

    def save(editor: Editor) -> None:
        # The form cannot show everything, such as a speaker's role. What was not touched stays.
        before = _content(shown | {"title": "-"}) | {"title": node.title}
        after = _content(request.form)
        editor.update(key, **{name: after[name] for name in after if after[name] != before[name]})

    return _form("edit", shown, save, "Saved.", key, **page)


@blueprint.route("/move/<key:key>", methods=["GET", "POST"])
def move(key: str) -> ResponseReturnValue:
    page = about(key)

    def save(editor: Editor) -> None:
        parent = request.form["parent"].strip()
        node = current.site().nodes.get(parent)
        if parent and (node is None or not current.rights().facts(node).readable):
            raise UsageError(f'No object "{parent}". Its page shows an object\'s key.')
        editor.update(key, parent=parent)

    shown = {"parent": page["node"].parent}
    return _form("move", shown, save, "Moved.", key, places=_places(key), **page)


@blueprint.route("/protect/<key:key>", methods=["GET", "POST"])
def protect(key: str) -> ResponseReturnValue:
    page = about(key)
    read = page["node"].read
    mode = "inherit" if read is None else "public" if read == (ANONYMOUS,) else "listed"
    shown = {
        "mode": mode,
        "read": "\n".join(read) if mode == "listed" else "group:staff",
        "expires": as_entry(page["node"])["expires"] or "",
    }

    def save(editor: Editor) -> None:
        choices = {"inherit": None, "public": [ANONYMOUS]}
        readers = choices.get(request.form["mode"], _items(request.form.get("read", ""), ",\n"))
        editor.update(key, read=readers, expires=request.form.get("expires", "").strip())

    return _form("protect", shown, save, "Protection saved.", key, **page)


@blueprint.route("/delete/<key:key>", methods=["GET", "POST"])
def delete(key: str) -> ResponseReturnValue:
    page = about(key)
    parent = page["node"].parent
    return _form("delete", {}, lambda editor: editor.delete(key), "Deleted.", parent, **page)


@blueprint.route("/upload/<key:key>", methods=["GET", "POST"])
def upload(key: str) -> ResponseReturnValue:
    def save(editor: Editor) -> None:
        if not (part := request.files.get("file")):
            raise UsageError("Choose a file.")
        uploads.attach(editor, key, part.filename or key, part.mimetype, part.stream)

    return _form("upload", {}, save, "File saved.", key, **about(key))


@blueprint.route("/groups", methods=["GET", "POST"])
def groups() -> ResponseReturnValue:
    site = current.site()
    group_id = request.args.get("id", "")
    shown = {"id": group_id, "members": "\n".join(site.member_ids(f"group:{group_id}"))}
    names = site.principals.keys("group:", "group;")

    def save(editor: Editor) -> None:
        editor.set_members(request.form["id"].strip(), _items(request.form["members"], ",\n"))

    ids = [name.removeprefix("group:") for name in islice(names, SUGGESTIONS)]
    return _form("groups", shown, save, "Group saved.", None, ids=ids)


def _form(
    name: str,
    shown: Mapping[str, str],
    save: Callable[[Editor], object],
    done: str,
    then: str | None,
    /,
    **page: Any,
) -> ResponseReturnValue:
    """Show a form, or save it and go to the object `then`. A refusal keeps what was typed."""
    template = f"site/{name}.html"
    if request.method != "POST":
        return render_template(template, form=shown, **page)
    try:
        current.host().edit(save)
    except UsageError as error:
        return render_template(template, form=request.form, problem=str(error), **page), 400
    flash(done)
    return redirect(request.path if then is None else _page_of(then), 303)


def _page_of(key: str) -> str:
    # Editors can shut themselves out of what they protect.
    current.release()
    node = current.site().nodes.get(key)
    readable = node is not None and current.rights().facts(node).readable
    return url_for("pages.view", key=key) if readable else url_for("pages.home")


def _content(form: Mapping[str, str]) -> dict[str, Any]:
    content: dict[str, Any] = {
        field: form.get(field, "").replace("\r\n", "\n").strip() for field in _PLAIN_FIELDS
    }
    if not content["title"]:
        raise UsageError("Give it a title.")
    speakers = (line.partition(";") for line in _items(form.get("speakers", "")))
    content["speakers"] = [
        {"name": name.strip(), "affiliation": affiliation.strip()}
        for name, _, affiliation in speakers
    ]
    content["keywords"] = _items(form.get("keywords", ""))
    return content


def _items(text: str, separators: str = "\n") -> list[str]:
    return [item.strip() for item in re.split(f"[{separators}]", text) if item.strip()]


def _places(moving: str) -> list[tuple[str, str]]:
    """Some readable categories and events, from the top down, to suggest as a new parent."""
    site, rights = current.site(), current.rights()
    keys, places = list(islice(site.children(TOP), SUGGESTIONS)), []
    for key in keys:
        node = site.nodes[key]
        if key != moving and node.type in (CATEGORY, "event") and rights.facts(node).readable:
            places.append((key, f"{node.title} ({node.type})"))
            if node.type == CATEGORY:
                keys.extend(islice(site.children(key), SUGGESTIONS - len(keys)))
    return places
