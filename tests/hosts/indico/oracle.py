"""What Indico itself shows a user, by its models' and its pages' own checks."""

from indico.modules.events.contributions.controllers.display import (
    RHContributionDisplay,
    RHSubcontributionDisplay,
)
from indico.modules.events.controllers.base import AccessKeyRequired, RegistrationRequired
from indico.modules.events.papers.controllers.display import RHDownloadPaperFile
from indico.modules.events.timetable.controllers.display import RHTimetable
from indico.web.flask.templating import get_template_module
from werkzeug.exceptions import Forbidden, NotFound

from tests.hosts.indico.editing import (
    MODELS,
    Attachment,
    Category,
    Contribution,
    EditingRevisionFile,
    Event,
    EventNote,
    EventType,
    PaperFile,
    Session,
    SubContribution,
    get,
    key_of,
    log_in,
)

RECORD_KINDS = (
    *("event", "contribution", "subcontribution", "attachment", "note"),
    *("paper", "proceedings"),
)


def above(thing):
    match thing:
        case SubContribution():
            return thing.contribution
        case EventNote():
            return thing.object
        case PaperFile():
            return thing.paper_revision.paper.contribution
        case EditingRevisionFile():
            return thing.revision.editable.contribution
    return thing.protection_parent


def is_live(thing):
    match thing:
        case None:
            return True
        case PaperFile():
            paper = thing.paper_revision.paper
            exists = paper.event.has_feature("papers") and paper.accepted_revision is not None
        case EditingRevisionFile():
            editable = thing.revision.editable
            exists = editable in above(thing).enabled_editables and editable.published_revision
            exists = exists and thing.file_type.publishable
        case _:
            exists = not thing.is_deleted
    return bool(exists) and is_live(above(thing))


def live(*kinds):
    models = [MODELS[kind] for kind in kinds or RECORD_KINDS]
    rows = (model.query.order_by(*model.__mapper__.primary_key) for model in models)
    return [each for some in rows for each in some if is_live(each)]


def shown_to(edit, users):
    """For each principal, the keys that its user is shown. None stands for a stranger."""
    shown = {}
    with edit():
        things = live()
        for principal, key in users.items():
            user = log_in(key and get(key))
            shown[principal] = {key_of(thing) for thing in things if is_shown(thing, user)}
    return shown


def is_shown(thing, user):
    """The user must be the request's."""
    match thing:
        case Category():
            return thing.can_access(user)
        case Event():
            return thing.can_access(user) and thing.can_display(user)
        case Attachment():
            readable = thing.can_access(user) and thing.folder.can_view(user)
            return readable and is_shown(thing.folder.object, user)
        case EventNote():
            return is_shown(thing.object, user)
        case PaperFile():
            return is_shown(above(thing), user) and _paper_is_offered(thing)
        case EditingRevisionFile():
            return is_shown(above(thing), user) and user is not None  # Its download needs a login.
    event = thing.event
    if not (thing.can_access(user) and event.can_display(user)):
        return False
    if event.is_unlisted and not event.can_access(user):
        return False  # No page and no search of Indico's leads to it.
    if event.type_ == EventType.meeting:
        return True  # Its page has the whole timetable, published or not.
    if isinstance(thing, Contribution):
        return _opens(RHContributionDisplay, event=event, contrib=thing)
    if isinstance(thing, SubContribution):
        return _opens(RHSubcontributionDisplay, event=event, subcontrib=thing)
    assert isinstance(thing, Session)
    # Whoever may read a session and not its event has no timetable, published or not.
    return _opens(RHTimetable, event=_Opened(event))


class _Opened:
    """An event that everybody may enter."""

    def __init__(self, event):
        self.id, self.can_manage = event.id, event.can_manage

    def __int__(self):
        return self.id

    def can_access(self, user):
        return True


def _paper_is_offered(file):
    talk = above(file)
    section = get_template_module("events/papers/_contributions.html").render_paper_section(talk)
    return f"/files/{file.id}-" in section and _opens(
        RHDownloadPaperFile, event=talk.event, contribution=talk, paper=talk.paper
    )


def _opens(handler, **attributes):
    page = handler()
    vars(page).update(attributes)
    try:
        page._check_access()
    except (Forbidden, NotFound, AccessKeyRequired, RegistrationRequired):
        return False
    return True
