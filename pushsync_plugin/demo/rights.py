"""Who may read what. The site's pages and pushsync's agents both ask here."""

from typing import NamedTuple

from pushsync_plugin.demo.model import CATEGORY, TOP, Node, Site
from pushsync_plugin.records import ANONYMOUS, EVERYTHING, PUBLIC, Ancestor, Facts


class Inheritance(NamedTuple):
    """What one parent hands down to its children."""

    ancestors: tuple[str, ...] = ()
    readable: bool = True
    readers: tuple[str, ...] = PUBLIC
    hidden: tuple[str, ...] = ()
    changes_at: float | None = None
    path: tuple[Ancestor, ...] = ()


class Rights:
    """One principal's view of the site at one moment. It works out each parent only once."""

    def __init__(self, site: Site, principal: str, now: float) -> None:
        self._nodes = site.nodes
        self._now = now
        self._reads_everything = principal == EVERYTHING
        self._acts_as = frozenset({ANONYMOUS, principal, *site.groups_of(principal)})
        self._handed_down = {TOP: Inheritance()}

    def facts(self, node: Node) -> Facts:
        ancestors, readable, readers, hidden, changes_at, _ = self.beneath(node.parent)
        if (read := node.read) is not None:
            readers = read
            readable = self._reads_everything or not self._acts_as.isdisjoint(read)
        if (expires := node.expires) is not None:
            if expires <= self._now:
                readers, readable = (), self._reads_everything
            elif changes_at is None or expires < changes_at:
                changes_at = expires
        record_type = None if node.type == CATEGORY else node.type
        return Facts(record_type, ancestors, readable, readers, hidden, changes_at)

    def beneath(self, parent: str) -> Inheritance:
        return self._handed_down.get(parent) or self._work_out(parent)

    def _work_out(self, parent: str) -> Inheritance:
        trail = []
        key = parent
        while key not in self._handed_down:
            node = self._nodes[key]
            trail.append((key, node))
            key = node.parent
        for key, node in reversed(trail):
            facts = self.facts(node)
            path = self._handed_down[node.parent].path
            self._handed_down[key] = Inheritance(
                (*facts.ancestors, key),
                facts.readable,
                facts.readers,
                facts.hidden if facts.readable else (*facts.hidden, key),
                facts.changes_at,
                (*path, Ancestor(key, node.title, node.type)) if facts.readable else path,
            )
        return self._handed_down[parent]
