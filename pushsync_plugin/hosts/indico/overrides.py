"""Where another plugin has a say in access, Indico itself is asked about each object."""

from collections.abc import Iterator, Sequence
from typing import Any

from indico.core import signals
from indico.core.db import db
from indico.util.signals import values_from_signal
from sqlalchemy.exc import DBAPIError

from pushsync_plugin.errors import describe
from pushsync_plugin.hosts.indico.keys import ids_by_kind, split_key
from pushsync_plugin.hosts.indico.rights import ADMINISTRATOR, Access
from pushsync_plugin.records import Failure

_MODELS = {
    "category": "Category",
    "event": "Event",
    "session": "Session",
    "contribution": "Contribution",
    "subcontribution": "SubContribution",
    "attachment": "Attachment",
    "note": "EventNote",
}
# It grants only to a request from a listed network.
_HARMLESS = "indico.modules.networks"


def access_is_overridden() -> bool:
    senders = [getattr(db.m, name) for name in (*_MODELS.values(), "AttachmentFolder")]
    return any(
        getattr(receiver, "__module__", None) != _HARMLESS
        for signal in (signals.acl.can_access, signals.acl.can_manage)
        for sender in senders
        for receiver in signal.receivers_for(sender)
    )


def ask_indico(
    by_rows: dict[str, Access], principal: str
) -> dict[str, tuple[Access, bool | None] | Failure]:
    """For each key its corrected Access and, for a user, what `can_access` says of that user."""
    kind, number = split_key(principal)
    user = db.m.User.get(number) if kind == "user" else None
    answers: dict[str, tuple[Access, bool | None] | Failure] = {}
    for key, thing in _objects(list(by_rows)):
        try:
            verdict = _can_access(thing, user) if user else None
            answers[key] = _corrected(thing, by_rows[key]), verdict
        except (DBAPIError, OSError):
            raise
        except Exception as error:
            answers[key] = Failure(f"A plugin's access check failed: {describe(error)}")
    return answers


def _objects(keys: Sequence[str]) -> Iterator[tuple[str, Any]]:
    for kind, ids in ids_by_kind(keys).items():
        model = getattr(db.m, _MODELS[kind])
        for thing in model.query.filter(model.id.in_(ids)).all():
            yield f"{kind}:{thing.id}", thing.object if kind == "note" else thing


def _can_access(thing: Any, user: Any) -> bool:
    if isinstance(thing, db.m.Attachment) and not thing.folder.can_view(user):
        return False
    return bool(thing.can_access(user))


def _corrected(thing: Any, access: Access) -> Access:
    if _can_access(thing, None):
        return access._replace(by_acl=())
    if not access.by_acl or _is_vetoed(thing):
        # The plugin cannot be asked about a group, so none is presumed to pass.
        return access._replace(by_acl=(frozenset({ADMINISTRATOR}),))
    return access


def _is_vetoed(thing: Any) -> bool:
    """Whether a plugin turns a stranger away here, or from where the protection is inherited."""
    if isinstance(thing, db.m.SubContribution):
        return _is_vetoed(thing.contribution)
    for authorized in (None, True):
        answers = signals.acl.can_access.send(
            type(thing), obj=thing, user=None, allow_admin=True, authorized=authorized
        )
        if not all(values_from_signal(answers, single_value=True)):
            return True
    depends = thing.is_inheriting or isinstance(thing, db.m.Attachment | db.m.AttachmentFolder)
    return depends and thing.protection_parent is not None and _is_vetoed(thing.protection_parent)
