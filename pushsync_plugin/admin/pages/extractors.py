"""List the extractors that announce themselves, and bind them."""

from pushsync_plugin.admin.forms import AgentForm
from pushsync_plugin.admin.registry import outcomes, route
from pushsync_plugin.admin.visit import Answer, Visit
from pushsync_plugin.control.configuring import AgentDescription, shown_settings
from pushsync_plugin.control.origin import WEB
from pushsync_plugin.errors import PushSyncError, UsageError, describe
from pushsync_plugin.extractors.announcements import Heard
from pushsync_plugin.extractors.bindings import Extractors, broker_type, is_used
from pushsync_plugin.parsing.addresses import without_tokens

# The page renews itself more often than the broker needs to be asked.
_FRESH_FOR = 10.0

_lately: dict[tuple[str, str], tuple[float, Heard, str]] = {}

outcomes(
    bound="The binding was saved.",
    unbound="The binding was ended. Its records are being withdrawn.",
    broker_removed="The broker was removed.",
    broker_saved="The broker was saved. Extractors appear as they announce themselves.",
)


@route("/extractors", navigation="Extractors", used=is_used)
def extractors(visit: Visit) -> Answer:
    board = Extractors(visit.host)
    url = board.broker().get("url")
    heard, failure = _listen(visit, board, url) if url else (Heard(), "")
    found = board.overview(heard)
    return visit.page(
        "extractors.html",
        "Extractors",
        url=url and without_tokens(url),
        extractors=found,
        ignored=heard.ignored,
        failure=failure,
    )


@route("/extractors/bind", "POST")
def bind_extractor(visit: Visit) -> Answer:
    form = visit.request.form
    under = [form["under"]] if "under" in form else []
    board, name, offer = Extractors(visit.host), form.get("extractor", ""), form.get("offer")
    if not offer and name not in board.bindings():
        raise UsageError(f'"{name}" is no longer bound. Reload the page.')
    board.bind(name, under, offer=offer)
    return visit.redirect("extractors", done="bound")


@route("/extractors/unbind", "POST")
def unbind_extractor(visit: Visit) -> Answer:
    form = visit.request.form
    Extractors(visit.host).unbind(form.get("extractor", ""), [form.get("under", "")], wait=False)
    return visit.redirect("extractors", done="unbound")


@route("/extractors/broker", "GET", "POST")
def extractors_broker(visit: Visit) -> Answer:
    board, kind = Extractors(visit.host), broker_type()
    stored = board.broker()
    shown = shown_settings(kind.schema, stored)
    secrets = tuple(name for name in stored if name not in shown)
    saved = AgentDescription("", "amqp", "", shown, {}, secrets, False, None, 0)
    form = AgentForm(kind, saved, visit.request.form if visit.posted else {})
    if visit.posted:
        visit.check_seen(shown, secrets)
        if visit.request.form.get("action") == "remove":
            board.remove_broker()
            return visit.redirect("extractors", done="broker_removed")
        try:
            board.set_broker(form.changes(), origin=WEB)
        except UsageError as error:
            form.blame(error)
            form.blame_the_rest(visit.host.data_dir)
        except PushSyncError as error:
            form.problem = describe(error)
        else:
            _lately.clear()
            return visit.redirect("extractors", done="broker_saved")
        form.secrets.clear()  # They are not carried over, so the form must not say that they are.
    status = 400 if visit.posted else 200
    return visit.page("extractors_broker.html", "The extractors' broker", status=status, form=form)


def _listen(visit: Visit, board: Extractors, url: str) -> tuple[Heard, str]:
    at, heard, failure = _lately.get((visit.host.identity, url), (0.0, Heard(), ""))
    if "unframed" not in visit.request.args or visit.now > at + _FRESH_FOR:
        try:
            heard, failure = board.listen(), ""
        except PushSyncError as error:
            heard, failure = Heard(), describe(error)
        _lately[visit.host.identity, url] = visit.host.now(), heard, failure
    return heard, failure
