"""Why is this (not) in search?"""

import time
from contextlib import suppress

import orjson

from pushsync_plugin.admin.registry import route
from pushsync_plugin.admin.visit import Answer, Visit
from pushsync_plugin.control.explain import Explanation
from pushsync_plugin.cycle.looking.views import Verdict
from pushsync_plugin.errors import PushSyncError, describe

_LONGEST_KEY = 2_000
_PAYLOAD_SHOWN = 20_000
# Each agent first catches up with the log, which takes long if no worker has run for a while.
_SECONDS_A_PAGE = 2.0


@route("/explain", navigation="Explain", order=20)
def explain(visit: Visit) -> Answer:
    key, names = visit.request.args.get("key", "").strip(), visit.manager.agent_names()
    problem = f"A key has at most {_LONGEST_KEY:,} characters." if len(key) > _LONGEST_KEY else ""
    answers: dict[str, Explanation | str] = {}
    first, deadline = visit.request.args.get("from", ""), time.monotonic() + _SECONDS_A_PAGE
    left = [name for name in names if name >= first] if key and not problem else []
    while left and (not answers or time.monotonic() < deadline):
        name = left.pop(0)
        try:
            answers[name] = visit.manager.explain(name, key)
        except PushSyncError as error:
            answers[name] = describe(error)
    return visit.page(
        "explain.html",
        "Why is this (not) in search?",
        status=400 if problem else 200,
        key=key,
        problem=problem,
        names=names,
        answers=answers,
        left=left,
        readable=_readable,
        before_start=Verdict.BEFORE_START.value,
    )


@route("/agents/<name>/resend", "POST")
def resend(visit: Visit, name: str) -> Answer:
    key = visit.request.form.get("key", "")[:_LONGEST_KEY]
    if key:
        visit.manager.retry(name, [key])
    return visit.redirect("explain", key=key, done="retry" if key else None)


def _readable(payload: str) -> str:
    if (rest := len(payload) - _PAYLOAD_SHOWN) > 0:
        return f"{payload[:_PAYLOAD_SHOWN]}\n… and {rest:,} more characters"
    with suppress(orjson.JSONDecodeError):
        return orjson.dumps(orjson.loads(payload), option=orjson.OPT_INDENT_2).decode()
    return payload
