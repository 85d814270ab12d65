"""The switch of the site's search, and a box to try it as any user."""

from pushsync_plugin import search as searching
from pushsync_plugin.admin.registry import outcomes, route
from pushsync_plugin.admin.visit import Answer, Visit
from pushsync_plugin.errors import SettingError
from pushsync_plugin.records import ANONYMOUS
from pushsync_plugin.search.switch import USUAL_AGENT, can_search

outcomes(
    search_on="Search is switched on. Running web processes follow within two seconds.",
    search_off="Search is switched off. Its agent stays, and keeps the index current.",
)


@route("/search", navigation="Search", order=15)
def search(visit: Visit) -> Answer:
    agents = [agent for agent in visit.manager.status() if can_search(agent.type)]
    args, results, problems = visit.request.args, None, {}
    words, who = args.get("q", ""), args.get("as", "").strip() or ANONYMOUS
    page = args.get("page", "1")
    if words.strip() and searching.search_state(visit.host).on:
        try:
            request = searching.SearchRequest(words=words, page=searching.page_number(page))
            visitor = searching.visitor_for(visit.host, who)
            results = searching.search_or_scan(visit.host, request, visitor)
        except searching.SearchRefused as error:
            problems["q"] = str(error)
        except SettingError as error:
            problems["as"] = str(error)
    return visit.page(
        "search.html",
        "Search",
        status=400 if problems else 200,
        state=searching.search_state(visit.host),
        agents=agents,
        usual=USUAL_AGENT,
        words=words,
        who=who,
        principals=visit.manager.principals(limit=50),
        results=results,
        problems=problems,
    )


@route("/search/on", "POST")
def search_on(visit: Visit) -> Answer:
    searching.switch_on(visit.host, visit.request.form.get("agent") or None)
    return visit.redirect("search", done="search_on")


@route("/search/off", "POST")
def search_off(visit: Visit) -> Answer:
    searching.switch_off(visit.host)
    return visit.redirect("search", done="search_off")
