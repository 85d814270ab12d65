"""Indico's access rules, over rows. Each method names the rule of Indico's that it follows.

An audience is a set of grants, such as `user:7` or `group:3`. Whoever holds one of them
belongs to it. Everybody holds `anonymous`.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from pushsync_plugin.hosts.indico.tree import INHERITING, PROTECTED, PUBLIC_MODE, Node
from pushsync_plugin.records import PUBLIC

Audience = frozenset[str]

EVERYBODY = frozenset(PUBLIC)
NOBODY: Audience = frozenset()
ADMINISTRATOR = "administrator"
"""A grant that is never listed among the readers."""

_ADMINISTRATORS = frozenset({ADMINISTRATOR})


class Access(NamedTuple):
    """A reader must belong to every audience here. With none, the object is public."""

    by_acl: tuple[Audience, ...]
    """What `can_access` decides, and for an attachment also its folder's `can_view`."""
    by_page: tuple[Audience, ...]
    """What pages ask besides."""

    def admits(self, grants: Audience) -> bool:
        return not any(map(grants.isdisjoint, self.by_acl + self.by_page))

    def readers(self) -> tuple[str, ...]:
        """The grants that suffice alone. A list cannot name those who need two together."""
        audiences = self.by_acl + self.by_page
        if not audiences:
            return PUBLIC
        return tuple(sorted(frozenset.intersection(*audiences) - _ADMINISTRATORS))


def _all_of(*audiences: Audience) -> tuple[Audience, ...]:
    return tuple(audience for audience in audiences if audience is not EVERYBODY)


def _either(audience: Audience, more: Iterable[str]) -> Audience:
    return audience if audience is EVERYBODY else audience.union(more)


def needs_speakers(node: Node) -> bool:
    """Whether it matters which users are linked to this contribution or subcontribution."""
    return node.kind == "subcontribution" or (
        node.kind == "contribution" and not _options(node)["published"]
    )


def _options(node: Node) -> Mapping[str, object]:
    return node.event.options if node.event else {}


class Rights:
    """Decides once for each node. What only inherits shares its parent's answer."""

    def __init__(self) -> None:
        self.access: dict[str, Access] = {}
        self._audiences: dict[str, Audience] = {}
        self._managers: dict[str, Audience] = {}
        self._speakers: dict[str, set[str]] = {}

    def decide(self, nodes: Iterable[Node], speakers: Mapping[str, set[str]]) -> None:
        """Take nodes, parents first, and the users linked to those that `needs_speakers`."""
        self._speakers.update(speakers)
        for node in nodes:
            self._managers[node.key] = self._full_managers(node)
            audience = self._audiences[node.key] = self._can_access(node)
            if node.kind == "attachment":
                by_acl = self._attachment_rule(node, audience)
            else:
                by_acl = () if audience is EVERYBODY else (audience,)
            self.access[node.key] = Access(by_acl, self._page_rule(node))

    def _can_access(self, node: Node) -> Audience:
        """ProtectionMixin.can_access. Any entry lets its holder read, whatever its permissions."""
        if node.mode == PUBLIC_MODE:
            return EVERYBODY
        if node.mode == INHERITING and node.parent:
            audience = self._audiences[node.parent.key]
        elif node.mode == PROTECTED and node.kind not in ("folder", "attachment"):
            audience = self._managers[node.key]
        else:
            audience = _ADMINISTRATORS
        if node.kind == "attachment" and node.mode == INHERITING:
            audience = _either(audience, self._uploaders(_linked_object(node)))
        return _either(audience, (entry.grant for entry in node.acl)) if node.acl else audience

    def _full_managers(self, node: Node) -> Audience:
        """ProtectionManagersMixin.can_manage, and what Contribution.can_manage adds."""
        managers = self._managers[node.parent.key] if node.parent else _ADMINISTRATORS
        own = [entry.grant for entry in node.acl if entry.full_access]
        if node.kind == "contribution" and node.event and node.parent:
            own += _permitted(node.event, "contributions")
            if node.parent.kind == "session" and node.event.options["coordinators_manage"]:
                own += _permitted(node.parent, "coordinate")
        return managers.union(own) if own else managers

    def _uploaders(self, node: Node) -> Audience:
        """can_manage_attachments."""
        managers = self._managers[node.key]
        options = _options(node)
        if options.get("managers_only"):
            return managers
        if node.kind == "subcontribution" and node.parent:
            speakers = self._speakers.get(node.key, ()) if options["speakers_submit"] else ()
            return self._uploaders(node.parent).union(speakers)
        if node.kind in ("event", "contribution"):
            return managers.union(_permitted(node, "submit"))
        return managers

    def _attachment_rule(self, node: Node, audience: Audience) -> tuple[Audience, ...]:
        """Attachment.can_access and AttachmentFolder.can_view."""
        assert node.parent
        folder, linked = node.parent, _linked_object(node)
        hidden, always_visible = folder.options
        if hidden:
            return (NOBODY,)
        return _all_of(
            audience if node.mode == INHERITING else audience | self._uploaders(linked),
            self._audiences[linked.key],
            EVERYBODY if always_visible else self._audiences[folder.key],
        )

    def _page_rule(self, node: Node) -> tuple[Audience, ...]:
        """Event.can_display, and the contribution pages' check for an unpublished list."""
        event, parent = node.event, node.parent
        if event is None:
            return ()
        inherited = self.access[parent.key].by_page if parent else ()
        if node is event:
            return (self._managers[event.key],) if event.options["visibility"] == 0 else ()
        if event.options["published"] or node.kind not in ("contribution", "subcontribution"):
            return inherited
        speakers = self._speakers.get(node.key, ())
        if node.kind == "subcontribution":
            return (*inherited[:-1], inherited[-1].union(speakers))
        editors = self._managers[event.key].union(_permitted(event, "contributions"))
        return (*inherited, editors.union(speakers))


def _permitted(node: Node, permission: str) -> list[str]:
    return [entry.grant for entry in node.acl if permission in entry.permissions]


def _linked_object(attachment: Node) -> Node:
    assert attachment.parent
    assert attachment.parent.parent
    return attachment.parent.parent
