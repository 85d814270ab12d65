import os

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis.stateful import run_state_machine_as_test

from pushsync_plugin.cycle import loop as cycle
from pushsync_plugin.cycle.looking import views as sighting
from pushsync_plugin.cycle.sending import settle
from pushsync_plugin.storage.agenda import ECHO, VISIBILITY, Agenda
from pushsync_plugin.storage.ledger import Ledger
from tests.promise.machine import Promise

EXAMPLES = int(os.environ.get("PUSHSYNC_EXAMPLES", 150))


@pytest.mark.timeout(0)
def test_after_any_history_the_receiver_equals_the_model_and_nothing_leaked():
    seeded = settings(
        max_examples=EXAMPLES,
        stateful_step_count=25,
        derandomize=True,
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
        # Shrinking a failure takes many minutes, so only the long form does it.
        phases=list(Phase) if EXAMPLES > 1000 else [Phase.generate],
    )
    run_state_machine_as_test(Promise, settings=seeded)


def replay_fixed_histories():
    """Hypothesis's choices vary with the modules that are loaded, and these do not."""
    for number, principal in enumerate(["user:u", "everything"] * 20):
        machine = Promise()
        with machine.cleanup:
            machine.start(principal=principal, batch=2, agent_type="memory", filled=True)
            for step in range(4):
                machine.a_fault_between_two_edits_of_one_record(seed=number * 4 + step)


def test_the_fixed_histories_pass_with_no_fault_planted():
    replay_fixed_histories()


def without_timer(kind):
    set_timer = Agenda.set_timer
    return lambda self, of, *rest: None if of == kind else set_timer(self, of, *rest)


PLANTED_FAULTS = {
    "a dead job's flight is forgotten": (
        (cycle, "recover", lambda state, *_: setattr(state.flight, "value", ()))
    ),
    "the ledger cannot list a deleted container": (Ledger, "has_children", lambda *_: False),
    "memberships are not followed": (cycle.Cycle, "_notice_standing", lambda *_: False),
    "expiry is not followed": (Agenda, "set_timer", without_timer(VISIBILITY)),
    "a late request is not sent over": (Agenda, "set_timer", without_timer(ECHO)),
    "an outage drops the batch": (settle, "_requeue", lambda *_: None),
    "rights are not applied": (
        (
            sighting.Viewer,
            "_excluded",
            lambda _, key, f: None if f.type else sighting.Verdict.CONTAINER,
        )
    ),
    "a refused update keeps its old readers": (sighting, "_exposure", lambda *_: 1),
}


@pytest.mark.parametrize("fault", PLANTED_FAULTS)
def test_the_machine_finds_a_planted_fault(fault, monkeypatch):
    monkeypatch.setattr(*PLANTED_FAULTS[fault])
    with pytest.raises(AssertionError):
        replay_fixed_histories()
