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


def shown_to(edit, users):
    """For each principal, the keys that its user is shown. None stands for a stranger."""
    shown = {}
    with edit():
        things = live()
        for principal, key in users.items():
            user = log_in(key and get(key))
            shown[principal] = {key_of(thing) for thing in things if _is_shown(thing, user)}
    return shown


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
