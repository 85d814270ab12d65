"""One editor of the sample site, in a process of its own, with a model of what it committed."""

import logging
import random
from contextlib import suppress
from copy import copy

from transaction.interfaces import TransientError
from ZODB.POSException import ConflictError, POSKeyError

from pushsync_plugin.demo.host import open_host
from tests.promise.model import Model, Thing

PRINCIPALS = ("anonymous", "user:u")
_CATEGORIES, _EVENTS, _TALKS = 4, 30, 300


class Aborted(Exception):
    pass


def bars(title, principal):
    """A title names the principals who could never read it, so a leak shows at the receiver."""
    return f"[not for {principal}]" in title


def edit_in_rounds(number, folder, pipe, going, edits):
    """For each round that the pipe starts: edit while `going`, then report the model."""
    logging.disable()  # ZODB reports each loss of its server, which is meant here.
    editor = RandomEditor(number, open_host(folder))
    pipe.send("ready")
    while pipe.recv():
        while going.is_set():
            editor.edit()
            with edits.get_lock():
                edits.value += 1
        pipe.send(({who: editor.model.view(who, 0) for who in PRINCIPALS}, editor.conflicts))
    editor.host.close()


class RandomEditor:
    def __init__(self, number, host):
        self.host, self.name, self.random = host, f"e{number}", random.Random(number)
        self.model = Model()
        self.titles = 0
        self.conflicts = 0
        """Those on an object that the edit itself neither wrote nor relied on."""

    def edit(self):
        things, chance = self.model.things, self.random
        kind, count, above = chance.choices(
            [("c", _CATEGORIES, None), ("v", _EVENTS, "c"), ("t", _TALKS, "v")], [1, 6, 60]
        )[0]
        key = f"{self.name}-{kind}{chance.randrange(count)}"
        parents = [k for k in things if above and k.startswith(f"{self.name}-{above}")]
        if above and not parents:
            key, kind, above = f"{self.name}-{above}0", above, None
        parent = chance.choice(parents) if above else None
        read = chance.choice([None, None, None, (), (f"group:{self.name}",), ("anonymous",)])
        action = chance.choices(
            ["title", "move", "protect", "delete", "group", "abort"], [60, 10, 20, 4, 1, 5]
        )[0]
        written, deleted, members = {key}, None, None
        if key not in things:
            things[key] = Thing(parent, "", kind != "c", read)
            self._retitle(key)
        elif action == "abort":
            title = "".join(f"[not for {who}]" for who in PRINCIPALS)
            self._commit(lambda editor: editor.update(key, title=title), abort=True)
            self._retitle(key)
        elif action == "title":
            self._retitle(key)
        elif action == "move":
            things[key].parent = parent
        elif action == "protect":
            things[key].read = read
        elif action == "group":
            written, members = set(), [] if self.model.groups.get(self.name) else ["u"]
            self.model.groups[self.name] = members
        else:
            written, deleted = set(), key
            for gone in self.model.beneath(key):
                del things[gone]
        if members is not None or (kind != "t" or action != "title"):
            written |= self._retitle_newly_readable(key if kind == "t" and not members else None)
        self._commit(
            lambda editor: self._write(
                editor, {k: copy(things[k]) for k in written}, deleted, members
            )
        )

    def _retitle(self, key):
        self.titles += 1
        barred = [who for who in PRINCIPALS if not self.model.may_read(who, key, 0)]
        self.model.things[key].title = f"{self.titles}" + "".join(f"[not for {w}]" for w in barred)

    def _retitle_newly_readable(self, only):
        outdated = {
            key
            for key, thing in self.model.things.items()
            if only in (None, key)
            and any(bars(thing.title, w) and self.model.may_read(w, key, 0) for w in PRINCIPALS)
        }
        for key in outdated:
            self._retitle(key)
        return outdated

    def _write(self, editor, things, deleted, members):
        types = {"c": "category", "v": "event", "t": "contribution"}
        for key, thing in things.items():
            read = thing.read and list(thing.read)
            entry = {
                "parent": thing.parent,
                "title": thing.title,
                "read": [] if read == () else read,
            }
            editor.put(key, {"type": types[key.partition("-")[2][0]], **entry})
        if deleted and deleted in editor.site.nodes:
            editor.delete(deleted)
        if members is not None:
            editor.set_members(self.name, members)

    def _commit(self, change, abort=False):
        """Each change can be repeated, since a commit may land though its answer is lost."""
        while True:
            own = None
            with suppress(TransientError, POSKeyError):
                try:
                    with self.host.editor() as editor:
                        change(editor)
                        if abort:
                            raise Aborted
                        connection = editor.site._p_jar
                        own = {each._p_oid for each in connection._registered_objects}
                        own.update(connection._readCurrent)
                    return
                except Aborted:
                    return
                except ConflictError as conflict:
                    # One with no object is a read from under a pack, or a lost server.
                    self.conflicts += own is not None and conflict.oid not in (None, *own)
