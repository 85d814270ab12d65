"""Which records a change to each of Indico's models can alter, and so which hints it is."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import inspect

from pushsync_plugin.signals import (
    Hint,
    created,
    deleted,
    membership_changed,
    modified,
    moved,
    protection_changed,
)

Effect = tuple[Any, bool]
"""A signal, and whether descendants are affected."""

OWN: Effect = (modified, False)
SHOWN_BENEATH: Effect = (modified, True)
MOVE: Effect = (moved, True)
RIGHTS: Effect = (protection_changed, True)
MEMBERSHIP: Effect = (membership_changed, False)

SETTINGS: dict[str, dict[str, Effect]] = {
    "contributions": {"published": RIGHTS},
    "attachments": {"managers_only": RIGHTS},
    "sessions": {"coordinators_manage_contributions": RIGHTS},
    "language": {"default_locale": SHOWN_BENEATH},
}


@dataclass(frozen=True)
class Watch:
    """A row speaks for the key `KIND:` followed by the value in `column`."""

    kind: str
    attributes: dict[Effect, str]
    column: str = "id"
    comes: Effect | None = None
    goes: Effect | None = None
    applies: Callable[[Any], bool] = lambda row: True
    effects: dict[str, Effect] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for effect, names in self.attributes.items():
            self.effects.update(dict.fromkeys(names.split(), effect))

    def inserted(self, row: Any) -> Iterator[Hint]:
        return self._hints(row, {self.comes} if self.comes else set())

    def removed(self, row: Any) -> Iterator[Hint]:
        return self._hints(row, {self.goes} if self.goes else set())

    def updated(self, row: Any) -> Iterator[Hint]:
        state = inspect(row)
        changed = {name for name in state.committed_state if _has_changed(state, name)}
        return self.changed(row, changed)

    def minds(self, names: set[str]) -> bool:
        return "is_deleted" in names or not names.isdisjoint(self.effects)

    def changed(self, row: Any, names: set[str]) -> Iterator[Hint]:
        effects = {self.effects[name] for name in names if name in self.effects}
        if "is_deleted" in names and self.goes == _GONE:
            effects.add(_GONE if row.is_deleted else (created, True))
        return self._hints(row, effects)

    def _hints(self, row: Any, effects: set[Effect]) -> Iterator[Hint]:
        if effects and self.applies(row):
            owners = {getattr(row, self.column)}
            # An object that changed hands concerns its former owner too. A bare row has no state.
            if state := inspect(row, raiseerr=False):
                owners.update(state.attrs[self.column].history.deleted)
            for owner in owners - {None}:
                for signal, deep in effects:
                    yield Hint(signal.name, f"{self.kind}:{owner}", deep)


def _has_changed(state: Any, name: str) -> bool:
    attribute = state.attrs[name]
    # A collection that was changed from its other side is not loaded, and shows no history.
    return name not in state.dict or attribute.history.has_changes()


_GONE: Effect = (deleted, True)
_PLACE = "inherit_location own_room_id own_venue_id own_room_name own_venue_name own_address"
_NAME = "first_name last_name affiliation"
_LINK = "person_id _first_name _last_name _affiliation display_order is_speaker author_type"
_ENTRY = """type full_access permissions user_id local_group_id multipass_group_provider
    multipass_group_name email event_role_id category_role_id registration_form_id"""


def _object(kind: str, attributes: dict[Effect, str]) -> list[Watch]:
    return [Watch(kind, attributes, comes=(created, False), goes=_GONE)]


def _part(kind: str, column: str, effect: Effect, names: str, **more: Any) -> list[Watch]:
    """A row that belongs to an object, and has the same effect however it changes."""
    return [Watch(kind, {effect: f"{column} {names}"}, column, effect, effect, **more)]


def _setting(module: str, name: str, effect: Effect) -> list[Watch]:
    def applies(row: Any) -> bool:
        return (row.module, row.name) == (module, name)

    return _part("event", "event_id", effect, "value", applies=applies)


# Kinds such as `person` and `room` are no keys. The relay finds the records that show them.
WATCHES: dict[str, list[Watch]] = {
    "Category": _object(
        "category",
        {SHOWN_BENEATH: "title visibility", MOVE: "parent_id", RIGHTS: "protection_mode"},
    ),
    "Event": _object(
        "event",
        {
            OWN: "_description start_dt end_dt keywords _type",
            SHOWN_BENEATH: f"title timezone {_PLACE}",
            MOVE: "category_id",
            RIGHTS: "protection_mode visibility subcontrib_speakers_can_submit",
        },
    ),
    "Session": _object("session", {SHOWN_BENEATH: f"title {_PLACE}", RIGHTS: "protection_mode"}),
    "Contribution": _object(
        "contribution",
        {
            OWN: "_description render_mode keywords type_id",
            SHOWN_BENEATH: f"title duration session_block_id {_PLACE}",
            MOVE: "session_id",
            RIGHTS: "protection_mode",
        },
    ),
    "SubContribution": _object(
        "subcontribution",
        {OWN: "_description render_mode duration", SHOWN_BENEATH: "title", MOVE: "contribution_id"},
    ),
    "Attachment": _object(
        "attachment",
        {
            OWN: "title description modified_dt user_id link_url file file_id",
            MOVE: "folder_id",
            RIGHTS: "protection_mode",
        },
    ),
    "EventNote": _object("note", {OWN: "html current_revision current_revision_id"}),
    "AttachmentFolder": _object(
        "folder",
        {
            MOVE: "category_id linked_event_id session_id contribution_id subcontribution_id",
            RIGHTS: "protection_mode is_hidden is_always_visible",
        },
    ),
    "AttachmentFile": _part("attachment", "attachment_id", OWN, "filename content_type md5"),
    "CategoryPrincipal": _part("category", "category_id", RIGHTS, _ENTRY),
    "EventPrincipal": _part("event", "event_id", RIGHTS, _ENTRY),
    "SessionPrincipal": _part("session", "session_id", RIGHTS, _ENTRY),
    "ContributionPrincipal": _part("contribution", "contribution_id", RIGHTS, _ENTRY),
    "AttachmentFolderPrincipal": _part("folder", "folder_id", RIGHTS, _ENTRY),
    "AttachmentPrincipal": _part("attachment", "attachment_id", RIGHTS, _ENTRY),
    "EventSetting": [
        watch
        for module, names in SETTINGS.items()
        for name, effect in names.items()
        for watch in _setting(module, name, effect)
    ],
    "TimetableEntry": _part("contribution", "contribution_id", SHOWN_BENEATH, "start_dt"),
    "EventPersonLink": _part("event", "event_id", OWN, _LINK),
    # Speakers see their own talks before the list is published.
    "ContributionPersonLink": _part("contribution", "contribution_id", RIGHTS, _LINK),
    "SubContributionPersonLink": _part("subcontribution", "subcontribution_id", RIGHTS, _LINK),
    "EventPerson": [Watch("person", {OWN: _NAME, RIGHTS: "user_id"})],
    "SessionBlock": [Watch("session", {SHOWN_BENEATH: _PLACE}, "session_id")],
    "ContributionType": [Watch("contribution_type", {OWN: "name"})],
    "Room": [Watch("room", {SHOWN_BENEATH: "building floor number site verbose_name location_id"})],
    "Location": [Watch("venue", {SHOWN_BENEATH: "name _room_name_format"})],
    "EventRole": [Watch("event_role", {RIGHTS: "members"})],
    "CategoryRole": [Watch("category_role", {RIGHTS: "members"})],
    "UserEmail": _part("email", "email", RIGHTS, "user_id is_user_deleted"),
    "User": [
        Watch("author", {OWN: _NAME}),
        Watch("user", {MEMBERSHIP: "is_admin is_blocked is_deleted local_groups"}, goes=MEMBERSHIP),
    ],
    "LocalGroup": [Watch("group", {MEMBERSHIP: "members"}, goes=MEMBERSHIP)],
    "Registration": _part("user", "user_id", MEMBERSHIP, "state is_deleted"),
    "RegistrationForm": [Watch("registration_form", {MEMBERSHIP: "is_deleted"})],
}
