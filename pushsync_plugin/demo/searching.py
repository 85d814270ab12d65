"""The search page, which shows each visitor what they may read."""

from urllib.parse import urlencode

from flask import Blueprint, render_template, request
from flask.typing import ResponseReturnValue

from pushsync_plugin.demo import access, current
from pushsync_plugin.demo.model import STAFF
from pushsync_plugin.search import Results, SearchRefused

FACETS = {
    "type": "Type",
    "people": "Speaker",
    "affiliation": "Affiliation",
    "keywords": "Keyword",
    "location": "Place",
    "year": "Year",
}

blueprint = Blueprint("searching", __name__)


@blueprint.get("/search")
def search() -> ResponseReturnValue:
    return _page(access.principal())


@blueprint.get("/search/staff")
def search_as_staff() -> ResponseReturnValue:
    access.require(access.is_admin() or STAFF in current.rights().grants, "staff")
    return _page(STAFF)


def results_for(principal: str) -> Results:
    """The search that the address asks for, on the page or in the API."""
    asked = request.args
    page = asked.get("page", type=int) if asked.get("page") else 1
    if page is None:
        raise SearchRefused("The page must be a number.")
    return current.host().search(
        asked.get("q", ""),
        principal,
        within=asked.get("within") or None,
        chosen={name: asked.getlist(name) for name in FACETS if name in asked},
        sort=asked.get("sort") or "relevance",
        page=page,
    )


def _page(principal: str) -> ResponseReturnValue:
    asked = request.args
    chosen = [(name, value) for name in FACETS for value in asked.getlist(name)]
    within = asked.get("within", "")
    results = problem = None
    try:
        if asked.get("q", "").strip() or chosen:
            results = results_for(principal)
    except SearchRefused as refusal:
        problem = str(refusal)
    return render_template(
        "site/search.html",
        results=results,
        problem=problem,
        chosen=chosen,
        within=current.site().node(within) if current.rights().may_read(within) else None,
        labels=FACETS,
        link=_link,
    ), 400 if problem else 200


def _link(name: str, value: object) -> str:
    """This search with one thing changed. A facet's value is chosen, or dropped if it was."""
    asked = [pair for pair in request.args.items(multi=True) if pair[0] != "page"]
    if name in FACETS and (name, value) in asked:
        return "?" + urlencode([pair for pair in asked if pair != (name, value)])
    kept = [pair for pair in asked if name in FACETS or pair[0] != name]
    return "?" + urlencode([*kept, (name, value)] if value else kept)
