"""Who may read what, written apart from any host and from the plugin."""

from dataclasses import dataclass, field, replace


@dataclass
class Thing:
    parent: str | None
    title: str
    is_record: bool = True
    read: tuple | None = None
    expires: float | None = None
    born: str = ""
    """Tells it from an earlier thing with the same key."""


@dataclass
class Model:
    things: dict = field(default_factory=dict)
    groups: dict = field(default_factory=dict)
    graves: dict = field(default_factory=dict)
    """By birth, each deleted thing's key, the thing, and the birth of its parent."""

    def delete(self, root):
        gone = self.beneath(root)
        for key in gone:
            thing = self.things[key]
            self.graves[thing.born] = key, thing, thing.parent and self.things[thing.parent].born
        for key in gone:
            del self.things[key]

    def may_be_kept(self, principal, key, now):
        """Whether the principal could still read a deleted thing of this key, had it stayed."""
        with_the_dead = Model({thing.born: replace(thing) for thing in self.things.values()})
        with_the_dead.groups = self.groups
        for thing in with_the_dead.things.values():
            thing.parent = thing.parent and self.things[thing.parent].born
        for born, (_, thing, parent) in self.graves.items():
            with_the_dead.things[born] = replace(thing, parent=parent)
        buried = (born for born, (its_key, *_) in self.graves.items() if its_key == key)
        return any(with_the_dead.may_read(principal, born, now) for born in buried)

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

        def readers(key):
            return frozenset({"anonymous"} if anonymous else self.readers(key, now))

        def path(key):
            ancestors = (each for each in [*self.above(key)][:0:-1] if each in visible)
            return tuple(
                self.things[each].title
                for each in ancestors
                if "anonymous" in readers(each) or readers(key) <= readers(each)
            )

        records = (key for key in visible if self.things[key].is_record)
        return {key: (self.things[key].title, path(key), readers(key)) for key in records}


def as_viewed(document):
    """A record's JSON in the form of `Model.view`."""
    path = tuple(ancestor["title"] for ancestor in document["path"])
    return document["title"], path, frozenset(document["readers"])
