"""Who may read what, written apart from any host and from the plugin."""

from dataclasses import dataclass, field


@dataclass
class Thing:
    parent: str | None
    title: str
    is_record: bool = True
    read: tuple | None = None
    expires: float | None = None


@dataclass
class Model:
    things: dict = field(default_factory=dict)
    groups: dict = field(default_factory=dict)

    def above(self, key):
        """The key and its ancestors, from the key up."""
        while key is not None:
            yield key
            key = self.things[key].parent

    def beneath(self, root):
        return [key for key in self.things if root in self.above(key)]

    def readers(self, key, now):
        for thing in map(self.things.get, self.above(key)):
            if thing.expires is not None and thing.expires <= now:
                return set()
            if thing.read is not None:
                return set(thing.read)
        return {"anonymous"}

    def may_read(self, principal, key, now):
        kind, _, name = principal.partition(":")
        identities = {"anonymous"}
        if kind == "user":
            identities |= {
                principal,
                *(f"group:{g}" for g, us in self.groups.items() if name in us),
            }
        elif kind == "group" and name in self.groups:
            identities.add(principal)
        return kind == "everything" or bool(identities & self.readers(key, now))

    def view(self, principal, now):
        """What the principal's receiver should hold: key to title, path and readers."""
        kind, _, name = principal.partition(":")
        anonymous = kind == "anonymous" or (kind == "group" and name not in self.groups)
        visible = {key for key in self.things if self.may_read(principal, key, now)}
        return {
            key: (
                self.things[key].title,
                tuple(self.things[k].title for k in [*self.above(key)][:0:-1] if k in visible),
                frozenset({"anonymous"} if anonymous else self.readers(key, now)),
            )
            for key in visible
            if self.things[key].is_record
        }


def as_viewed(document):
    """A record's JSON in the form of `Model.view`."""
    path = tuple(ancestor["title"] for ancestor in document["path"])
    return document["title"], path, frozenset(document["readers"])
