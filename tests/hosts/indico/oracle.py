"""What Indico itself shows a user, by its models' and its pages' own checks."""

from indico.modules.events.contributions.controllers.display import (
    RHContributionDisplay,
    RHSubcontributionDisplay,
)
from werkzeug.exceptions import Forbidden, NotFound

from tests.hosts.indico.editing import (
    MODELS,
    Attachment,
    Category,
    Contribution,
    EventNote,
    SubContribution,
    get,
    key_of,
    log_in,
)

RECORD_KINDS = ("event", "contribution", "subcontribution", "attachment", "note")


def above(thing):
    if isinstance(thing, SubContribution):
        return thing.contribution
    return thing.object if isinstance(thing, EventNote) else thing.protection_parent


def is_live(thing):
    return thing is None or (not thing.is_deleted and is_live(above(thing)))


def live(*kinds):
    models = [MODELS[kind] for kind in kinds or RECORD_KINDS]
    return [each for model in models for each in model.query.order_by(model.id) if is_live(each)]


def shown_to(edit, user_key):
    """The keys of the records that this user, or with None a stranger, is shown."""
    with edit():
        user = user_key and log_in(get(user_key))
        return {key_of(thing) for thing in live() if _is_shown(thing, user)}


def _is_shown(thing, user):
    if isinstance(thing, Attachment):
        readable = thing.can_access(user) and thing.folder.can_view(user)
        return readable and _is_shown(thing.folder.object, user)
    if isinstance(thing, EventNote):
        return _is_shown(thing.object, user)
    if isinstance(thing, Category):
        return thing.can_access(user)
    return thing.can_access(user) and thing.event.can_display(user) and _page_opens(thing)


def _page_opens(thing):
    if isinstance(thing, Contribution):
        page = RHContributionDisplay()
        page.contrib = thing
    elif isinstance(thing, SubContribution):
        page = RHSubcontributionDisplay()
        page.subcontrib = thing
    else:
        return True
    page.event = thing.event
    try:
        page._check_access()
    except (Forbidden, NotFound):
        return False
    return True
