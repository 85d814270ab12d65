"""The pages that browse and search the site."""

from datetime import UTC, datetime
from typing import Any

from flask import Blueprint, render_template, request
from flask.typing import ResponseReturnValue

from pushsync_plugin.demo import access, current, uploads
from pushsync_plugin.demo.model import SEARCH_AGENTS, STAFF, TOP, Node
from pushsync_plugin.errors import PushSyncError, describe
from pushsync_plugin.records import EVERYTHING

CHILDREN_PER_PAGE = 200
HITS_PER_PAGE = 20

blueprint = Blueprint("pages", __name__)


@blueprint.get("/")
def home() -> ResponseReturnValue:
    return render_template("site/home.html", **_children(TOP))


@blueprint.get("/view/<key:key>")
def view(key: str) -> ResponseReturnValue:
    return render_template("site/view.html", **about(key), **_children(key))


@blueprint.get("/file/<key:key>")
def file(key: str) -> ResponseReturnValue:
    return uploads.download(current.readable_node(key))


@blueprint.get("/search", defaults={"agent": "public"})
@blueprint.get("/search/staff", defaults={"agent": "staff"})
def search(agent: str) -> ResponseReturnValue:
    if agent == "staff":
        principal = access.principal()
        access.require(
            principal == EVERYTHING or STAFF in current.site().groups_of(principal), "staff"
        )
    query = request.args.get("q", "").strip()
    page = min(max(request.args.get("page", 1, type=int), 1), 10_000)
    hits, trouble = [], None
    try:
        hits = _find(agent, query, (page - 1) * HITS_PER_PAGE)
    except PushSyncError as error:
        trouble = describe(error)
    return render_template(
        "site/search.html",
        agent=agent,
        query=query,
        page=page,
        hits=hits[:HITS_PER_PAGE],
        more=len(hits) > HITS_PER_PAGE,
        trouble=trouble,
    )


@blueprint.app_template_filter()
def when(moment: str | float) -> str:
    """Always with its zone, since each object has its own."""
    pattern = "%a %d %b %Y, %H:%M %Z"
    if isinstance(moment, str):
        return datetime.fromisoformat(moment).strftime(pattern)
    return datetime.fromtimestamp(moment, UTC).strftime(pattern)


def about(key: str) -> dict[str, Any]:
    """What the top of every page of an object shows."""
    node, rights = current.readable_node(key), current.rights()
    path = rights.path_to(node.parent)
    return {"key": key, "node": node, "facts": rights.facts(node), "path": path}


def _find(name: str, query: str, offset: int) -> list[Any]:
    """The page shows the index as it is, so that one can watch pushsync keep it right."""
    manager = current.host().manager
    if not manager.enabled:
        raise PushSyncError("Search is off, because pushsync is not enabled.")
    principal = SEARCH_AGENTS[name]
    found = manager.describe(name) if name in manager.agent_names() else None
    if found is None or (found.type, found.principal) != ("sqlite", principal):
        raise PushSyncError(f'Search needs a sqlite agent "{name}" that reads as {principal}.')
    agent: Any
    with manager.open_agent(name) as agent:
        return agent.search(query, HITS_PER_PAGE + 1, offset) if query else []


def _children(parent: str) -> dict[str, Any]:
    """One page of readable children, in order of time."""
    site, rights = current.site(), current.rights()
    readable = filter(rights.may_read, site.children(parent))
    keys = [key for *_, key in sorted((*_order(node), key) for key, node in site.each(readable))]
    first = max(request.args.get("after", 0, type=int), 0)
    end = first + CHILDREN_PER_PAGE
    children = [(key, node, rights.facts(node)) for key, node in site.each(keys[first:end])]
    return {"children": children, "after": end if end < len(keys) else None}


def _order(node: Node) -> tuple[float, str]:
    start = datetime.fromisoformat(node.start).timestamp() if node.start else float("inf")
    return start, node.title.casefold()
