"""What Indico's own models say of a key. It is slow, and is the check on `rights.py`."""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, TypeVar

from flask_multipass import MultipassException
from indico.core.db import db
from indico.modules.events.contributions import contribution_settings
from indico.modules.events.models.events import EventType
from sqlalchemy.exc import DBAPIError

from pushsync_plugin.errors import describe
from pushsync_plugin.hosts.indico.database import Database
from pushsync_plugin.hosts.indico.keys import ids_by_kind, split_key
from pushsync_plugin.records import Failure

T = TypeVar("T")

MODELS = {
    "category": "Category",
    "event": "Event",
    "session": "Session",
    "contribution": "Contribution",
    "subcontribution": "SubContribution",
    "attachment": "Attachment",
    "note": "EventNote",
    "paper": "PaperFile",
    "proceedings": "EditingRevisionFile",
}


def objects(keys: Iterable[str]) -> Iterator[tuple[str, Any]]:
    """The keys that have an object, deleted or not, each with its object."""
    for kind, ids in ids_by_kind(keys).items():
        if kind not in MODELS:
            continue
        model = getattr(db.m, MODELS[kind])
        query, column = model.query, "file_id" if kind == "proceedings" else "id"
        if kind == "proceedings":
            query = query.join(
                db.m.Editable, db.m.Editable.published_revision_id == model.revision_id
            )
        for thing in query.filter(getattr(model, column).in_(ids)).all():
            yield f"{kind}:{getattr(thing, column)}", thing


def user_of(principal: str) -> Any:
    kind, number = split_key(principal)
    return db.m.User.get(number) if kind == "user" else None


def ask_each(
    database: Database, keys: Collection[str], ask: Callable[[str, Any], T], trouble: str
) -> dict[str, T | Failure]:
    """Run other plugins' code on each object. An error fails that key, unless it is an outage."""

    def ask_all() -> dict[str, T | Failure]:
        answers: dict[str, T | Failure] = {}
        for key, thing in objects(keys):
            try:
                answers[key] = ask(key, thing)
            except (DBAPIError, OSError, MultipassException):
                raise
            except Exception as error:
                answers[key] = Failure(f"{trouble}: {describe(error)}")
        return answers

    return database.with_models(ask_all) if keys else {}


def owner_of(thing: Any) -> Any:
    """What a note or a paper takes its protection from. Anything else has its own."""
    if isinstance(thing, db.m.PaperFile):
        return thing.paper_revision.paper.contribution
    if isinstance(thing, db.m.EditingRevisionFile):
        return thing.revision.editable.contribution
    return thing.object if isinstance(thing, db.m.EventNote) else thing


def is_shown(thing: Any, user: Any, *, allow_admin: bool = True) -> bool:
    """Whether it exists, `can_access` lets the user in, and a page shows it to them."""
    if isinstance(thing, db.m.PaperFile):
        shown = _paper_is_shown(thing, user)
    elif isinstance(thing, db.m.EditingRevisionFile):
        editable = thing.revision.editable
        listed = editable in editable.contribution.enabled_editables and thing.file_type.publishable
        shown = listed and user is not None
    elif isinstance(thing, db.m.EventNote):
        shown = not thing.is_deleted
    elif isinstance(thing, db.m.Attachment):
        folder = thing.folder
        return (
            not (thing.is_deleted or folder.is_deleted)
            and is_shown(folder.object, user, allow_admin=allow_admin)
            and thing.can_access(user, allow_admin=allow_admin)
            and folder.can_view(user)
        )
    else:
        return (
            _exists(thing)
            and thing.can_access(user, allow_admin=allow_admin)
            and (isinstance(thing, db.m.Category) or _is_announced(thing, user, allow_admin))
        )
    return shown and is_shown(owner_of(thing), user, allow_admin=allow_admin)


def _exists(thing: Any) -> bool:
    """Deletion is a flag, which the children of a deleted object need not have."""
    if thing is None or thing.is_deleted:
        return thing is None
    if isinstance(thing, db.m.SubContribution):
        return _exists(thing.contribution)
    return _exists(thing.protection_parent)


def _is_announced(thing: Any, user: Any, allow_admin: bool) -> bool:
    """An invisible event, and a programme that is a draft, are shown to few."""
    event = thing.event
    if not event.can_display(user, allow_admin=allow_admin):
        return False
    is_meeting = event.type_ == EventType.meeting
    if thing is event or is_meeting or contribution_settings.get(event, "published"):
        return True
    if isinstance(thing, db.m.Session):
        return event.can_manage(user, allow_admin=allow_admin)
    edits = event.can_manage(user, "contributions", allow_admin=allow_admin)
    return edits or thing.is_user_associated(user)


def _paper_is_shown(file: Any, user: Any) -> bool:
    paper = file.paper_revision and file.paper_revision.paper
    if not paper or not paper.accepted_revision or not paper.event.has_feature("papers"):
        return False
    if file not in paper.accepted_revision.publishable_files or not paper.event.can_access(user):
        return False
    return (
        not paper.event.cfp.hide_accepted
        or paper.contribution.can_submit_proceedings(user)
        or paper.can_judge(user)
        or paper.can_review(user)
    )
