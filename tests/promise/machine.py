"""A state machine that edits a site, breaks things at every step, and checks the promise."""

import copy
import itertools
import tempfile
from concurrent.futures import wait
from contextlib import ExitStack, suppress
from pathlib import Path
from random import Random
from unittest.mock import patch

import orjson
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule
from ZODB.POSException import ConflictError

from pushsync_plugin.agents.registry import register_agent_type
from pushsync_plugin.changes import Unavailable
from pushsync_plugin.cycle.sending import sender
from pushsync_plugin.cycle.task import DataSyncTask
from pushsync_plugin.processing import Processor, register_processor, sandbox
from pushsync_plugin.scheduling.housekeeping import keep_house
from pushsync_plugin.storage.session import Session
from tests.memory_host import MemoryHost
from tests.memory_receiver import RECEIVERS
from tests.promise.agents import AGENT_TYPES, Receiver
from tests.promise.model import Model, Thing, as_viewed

KEYS = st.sampled_from("abcdefg")
PARENTS = st.none() | KEYS
READERS = st.sampled_from(
    [None, None, (), ("anonymous",), ("group:staff",), ("user:u",), ("group:staff", "user:v")]
)
PRINCIPALS = st.sampled_from(["anonymous", "user:u", "group:staff", "everything"])
EDITS = st.one_of(
    st.tuples(st.just("protect"), KEYS, READERS),
    st.tuples(st.just("write"), KEYS, PARENTS, st.booleans(), READERS),
    st.tuples(st.just("retitle"), KEYS),
    st.tuples(st.just("move"), KEYS, PARENTS),
    st.tuples(st.just("delete"), KEYS),
    st.tuples(st.just("expire"), KEYS, st.sampled_from([None, 50, 250])),
    st.tuples(st.just("staff"), st.sampled_from([(), None, ("u",), ("v",)])),
)
RULES = st.sampled_from(["", "", "added changed"])
# Into larger numbers Hypothesis mixes constants of whatever is imported, so runs would differ.
SEEDS = st.tuples(st.integers(0, 99), st.integers(0, 99))
STEPS = st.integers(0, 6)
RECEIVER_FAULTS = st.sampled_from([None, None, "down", "reply lost", "lands late", "raises"])


class Crash(BaseException):
    """The process dies: nothing can catch this and tidy up."""


class TitleCopier(Processor):
    reads, writes = ("title",), ("extra.title",)

    def process(self, record):
        return {"extra.title": record.title}


def process_here(processor, record, *limits):
    """A child process for each record would take most of the time."""
    return processor().process(record)


class StillHost(MemoryHost):
    clock = 2e9

    def now(self):
        return self.clock


class Promise(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.cleanup = ExitStack()
        self.host = StillHost(Path(self.cleanup.enter_context(tempfile.TemporaryDirectory())))
        self.cleanup.callback(self.host.close)
        self.manager = self.host.manager
        self.model = Model()
        self.titles = (f"title {n}" for n in itertools.count())
        self.late = []
        self.leaks = []
        self.receiver = None
        self.receivers = []
        self.cleanup.enter_context(patch.object(sandbox, "run", process_here))

    @initialize(
        principal=PRINCIPALS,
        batch=st.sampled_from([1, 2, 500]),
        agent_type=st.sampled_from(sorted(AGENT_TYPES)),
        rules=RULES,
        filled=st.booleans(),
    )
    def start(self, principal, batch, agent_type, rules, filled):
        self.manager.enable()
        self.apply(("staff", ("u",)))
        for key, parent in zip("abcdef", [None, "a", "b", "b", "a", None], strict=True):
            self.apply(("write", key, parent, key != "a", ("group:staff",) if key == "e" else None))
        register_agent_type(agent_type, AGENT_TYPES[agent_type])
        register_processor("title-copier", TitleCopier)
        self.agent_type, self.principal = agent_type, principal
        self.settings = {"url": self.new_receiver(), "batch": batch, "rules": rules}
        self.add_agent()
        if filled:
            self.run_cycle()

    @rule(edits=st.lists(EDITS, min_size=1, max_size=3))
    def commit(self, edits):
        with self.host.editing():
            for edit in edits:
                self.apply(edit)

    @rule(edit=EDITS, ending=st.sampled_from(["abort", "retry", "savepoint"]), kept=EDITS)
    def undo_an_edit(self, edit, ending, kept):
        before = copy.deepcopy(self.model)
        with suppress(ConflictError), self.host.editing():
            savepoint = self.host.transactions.savepoint()
            self.apply(edit)
            self.model = before
            if ending != "savepoint":
                raise ConflictError
            savepoint.rollback()
            self.apply(kept)
        if ending == "retry":
            self.apply(edit)

    @rule(seconds=st.sampled_from([100, 100, -100, -3600, 3600]))
    def the_clock_moves(self, seconds):
        self.land_late_requests()
        self.host.clock += seconds

    @rule()
    def land_late_requests(self):
        while self.late:
            receiver, change = self.late.pop()
            receiver.apply(change)

    @rule(principal=PRINCIPALS, batch=st.sampled_from([1, 3, 500]), rules=RULES)
    def reconfigure(self, principal, batch, rules):
        self.read_as(principal)
        self.settings |= {"batch": batch, "rules": rules}
        self.manager.update_agent("search", principal=self.principal, settings=self.settings)

    @rule(principal=PRINCIPALS, edit=EDITS, loaded=st.booleans())
    def remove_and_add_again(self, principal, edit, loaded):
        self.land_late_requests()
        for status in self.manager.status():
            if status.successor:
                self.drain()  # Removing it now would leave the old address as it is.
        self.manager.remove_agent("search")
        self.apply(edit)
        self.read_as(principal)
        self.add_agent(loaded=loaded)
        if loaded:
            self.manager.resume("search", adopt=self.agent_type != "index")

    @rule(back=st.booleans())
    def change_address(self, back):
        self.receiver.mend()
        if back and len(self.receivers) > 1:
            self.settings["url"] = self.receivers[0]
            self.receiver = RECEIVERS[self.receivers[0]]
        else:
            self.settings["url"] = self.new_receiver()
        if self.manager.describe("search").settings["url"] != self.settings["url"]:
            is_new = self.agent_type != "index"
            self.manager.update_agent("search", settings=self.settings, new_receiver=is_new)

    @precondition(lambda self: self.agent_type == "index")
    @rule(cancel=st.booleans())
    def rebuild(self, cancel):
        self.manager.rebuild("search")
        self.run_cycle(limit=2)
        if cancel:
            self.manager.cancel_rebuild("search")

    @rule()
    def add_or_remove_a_chain(self):
        if self.has_chain:
            self.manager.remove_agent("chain")
        else:
            settings = {"chain": "title-copier"}
            self.manager.add_agent("chain", "processors", principal="everything", settings=settings)
            self.manager.run("chain")

    @rule(what=st.sampled_from(["export", "force", "sweep", "retry", "restored", "pause"]))
    def administer(self, what):
        if what in ("export", "force"):
            self.manager.export("search", force=what == "force")
        elif what == "restored":
            self.manager.restored()
        else:
            getattr(self.manager, what)("search")
        if what == "pause":
            sent = len(self.receiver.batches)
            self.run_cycle()
            assert len(self.receiver.batches) == sent
            self.manager.resume("search")

    @rule(refuses=st.sets(KEYS | KEYS.map("-".__add__), max_size=2), answering=st.booleans())
    def receiver_turns_picky(self, refuses, answering):
        self.receiver.refuses, self.receiver.answering = refuses, answering

    @rule(
        edits=st.lists(EDITS, min_size=1, max_size=3),
        limit=st.sampled_from([None, None, 1, 2]),
        fault=RECEIVER_FAULTS,
        crash=st.none() | st.tuples(STEPS, st.booleans()),
        meanwhile=st.dictionaries(STEPS, EDITS, max_size=2),
        manual=st.booleans(),
    )
    def edit_and_cycle(self, edits, limit, fault, crash, meanwhile, manual):
        self.commit(edits)
        self.run_cycle(limit, fault, crash, meanwhile, manual)

    @rule(seed=SEEDS)
    def a_fault_between_two_edits_of_one_record(self, seed):
        """Chance alone would seldom bring these together, and check before more heals them."""
        random = Random(str(seed))
        key = random.choice(sorted(self.receiver.records) or "a")
        fault = random.choice(["down", "reply lost", "lands late", "refusal", "crash", "crash"])
        self.apply(("retitle", key))
        self.receiver.refuses = {key} if fault == "refusal" else set()
        crash = (random.randrange(1, 5), random.random() < 0.5) if fault == "crash" else None
        self.run_cycle(fault=fault, crash=crash)
        if random.random() < 0.7:
            target = random.choice(list(self.model.above(key)))
            edits = [
                ("protect", target, random.choice([(), ("group:staff",), None])),
                ("move", target, random.choice("aef")),
                ("delete", target),
                ("expire", target, 50),
                ("staff", random.choice([(), ("u",), None])),
            ]
            self.apply(random.choice(edits))
            self.run_cycle()
        self.drain()

    @rule()
    def drain(self):
        self.land_late_requests()
        self.receiver.answering = True
        for seconds, manual in [(0, True), (0, False), (61, False), (0, False), (0, False)]:
            self.host.clock += seconds
            self.run_other_agents()
            self.run_cycle(manual=manual)
        for _ in range(5):  # An old address is emptied last, and then all may be sent again.
            if len(self.manager.agent_names()) > 1 + self.has_chain or self.status.backlog:
                self.host.clock += 61 * any(each.successor for each in self.manager.status())
                self.run_other_agents()
                self.run_cycle()
        assert self.status.backlog == 0, self.status
        assert self.manager.agent_names() == ["chain"] * self.has_chain + ["search"]
        for receiver in map(RECEIVERS.get, self.receivers):
            assert not receiver.drafts, "A rebuild's index stays."
            assert receiver is self.receiver or not receiver.records, "An old address stays full."
        held, wanted = self.held(), self.model.view(self.principal, self.host.clock)
        failed = {each.key: each for each in self.manager.failed("search")}
        for key in held.keys() | wanted.keys():
            if key not in failed and key not in self.model.things and self.settings["rules"]:
                assert self.model.may_be_kept(self.principal, key, self.host.clock), key
            elif key not in failed:
                assert held.get(key) == wanted.get(key), key
                derived = {"title": wanted[key][0]} if self.has_chain else {}
                assert self.receiver.records[key]["extra"] == derived, key
            elif key in held and not failed[key].withdrawal:
                assert held[key][2] == wanted[key][2], "An old copy has the wrong readers."
                assert len(held[key][1]) == len(wanted[key][1]), "An old copy has the wrong path."

    def teardown(self):
        with self.cleanup:
            if self.receiver is not None and not self.leaks:
                self.drain()
                self.receiver.refuses = set()
                self.manager.retry("search")
                self.drain()
                assert self.manager.failed("search") == []
                assert self.manager.audit("search").differences == 0
                assert self.status.records == len(self.receiver.records)

    @property
    def status(self):
        return self.manager.status("search")[0]

    @property
    def has_chain(self):
        return "chain" in self.manager.agent_names()

    def new_receiver(self):
        self.receivers.append(url := f"receiver {len(self.receivers)}")
        self.receiver = RECEIVERS[url] = Receiver()
        return url

    def add_agent(self, **options):
        self.manager.add_agent(
            "search", self.agent_type, principal=self.principal, settings=self.settings, **options
        )

    def read_as(self, principal):
        exists = principal != "group:staff" or "staff" in self.model.groups
        self.principal = principal if exists else "anonymous"

    def run_other_agents(self):
        self.receiver.on_push = None
        for schedule in keep_house(self.host):
            if schedule.name != "search":
                DataSyncTask(self.host, schedule.name).run(manual=True)
        keep_house(self.host)

    def held(self):
        return {key: as_viewed(document) for key, document in self.receiver.records.items()}

    def run_cycle(self, limit=None, fault=None, crash=None, meanwhile=(), manual=True):
        """One cycle, in which an edit or a crash can come at any commit of the job."""
        readable = set(self.model.view(self.principal, self.host.clock).items())
        steps, transact, deliver = itertools.count(), Session.transact, sender.start_push
        editing = False

        def interrupted(session, step, *what):
            numbers = []

            def step_then_interrupt():
                nonlocal editing
                result = step()
                if session.connection._registered_objects and not editing:
                    numbers.append(number := next(steps))
                    if number in meanwhile:
                        editing = True
                        self.apply(meanwhile[number])
                        editing = False
                        readable.update(self.model.view(self.principal, self.host.clock).items())
                    if crash == (number, False):
                        raise Crash
                return result

            result = transact(session, step_then_interrupt)
            if numbers and crash == (numbers[-1], True):
                raise Crash
            return result

        def deliver_in_step(*arguments):
            wait([future := deliver(*arguments)])
            return future

        def on_push(changes):
            sent = {(c.key, as_viewed(orjson.loads(c.payload))) for c in changes if c.record}
            self.leaks += sent - readable
            records = (change.record for change in changes if change.record)
            self.leaks += [r.key for r in records if r.extra.get("title", r.title) != r.title]
            if fault == "lands late":
                self.late += [(self.receiver, change) for change in changes]
                return Unavailable("Timed out.", unanswered=True)
            if fault == "raises":
                self.receiver.apply(changes[0])
                raise OSError("Reset.")
            return None

        self.receiver.on_push = on_push
        self.receiver.down, self.receiver.loses_replies = fault == "down", fault == "reply lost"
        with (
            patch.object(Session, "transact", interrupted),
            patch.object(sender, "start_push", deliver_in_step),
            suppress(Crash),
        ):
            run = DataSyncTask(self.host, "search").run(limit=limit, manual=manual)
            assert fault or not run.error, run.error
            assert limit is None or run.sent + run.withdrawn <= limit
        assert not self.leaks, "It sent what the principal could not read."

    def apply(self, edit):
        """Make the edit in the host and in the model, unless it makes no sense now."""
        host, things = self.host, self.model.things
        match edit:
            case ("staff", members):
                host.set_group("staff", members)
                self.model.groups = {} if members is None else {"staff": members}
            case ("write", key, parent, is_record, read) if key not in things:
                parent, title = parent if parent in things else None, next(self.titles)
                host.put(key, parent, type="talk" if is_record else None, read=read, title=title)
                things[key] = Thing(parent, title, is_record, read, born=title)
            case (_, key, *_) if key not in things:
                self.apply(("write", key, "b", True, None))
            case ("retitle" | "write", key, *_):
                things[key].title = next(self.titles)
                host.change(key, title=things[key].title)
            case ("move", key, parent):
                if parent is None or (parent in things and parent not in self.model.beneath(key)):
                    host.change(key, parent=parent)
                    things[key].parent = parent
            case ("delete", key):
                host.delete(key)
                self.model.delete(key)
            case ("protect", key, read):
                host.protect(key, read)
                things[key].read = read
            case ("expire", key, seconds):
                things[key].expires = seconds and host.clock + seconds
                host.change(key, expires=things[key].expires)
