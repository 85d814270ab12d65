"""Calls an agent's `push`, and makes of whatever comes back one safe outcome for each key."""

from collections.abc import Mapping
from dataclasses import replace

from pushsync_plugin.agents.base import DataSyncAgent
from pushsync_plugin.changes import Change, Outcome, Refused, Unavailable
from pushsync_plugin.errors import ReceiverError, describe
from pushsync_plugin.settings import is_secret

_NO_OUTCOME = Unavailable(
    "The agent's push returned no outcome, such as Delivered(), for a record.", unanswered=True
)


def push(agent: DataSyncAgent, changes: list[Change]) -> dict[str, Outcome]:
    try:
        answer = agent.push(changes)
    except ReceiverError as error:
        answer = Unavailable(describe(error), error.retry_after, unanswered=True)
    except Exception as error:
        answer = Unavailable(describe(error), unanswered=True)
    if isinstance(answer, Mapping):
        return {each.key: _checked(agent, answer.get(each.key)) for each in changes}
    return dict.fromkeys((each.key for each in changes), _checked(agent, answer))


def _checked(agent: DataSyncAgent, outcome: object) -> Outcome:
    if isinstance(outcome, Refused | Unavailable):
        return replace(outcome, reason=redact(agent, outcome.reason))
    return outcome if isinstance(outcome, Outcome) else _NO_OUTCOME


def redact(agent: DataSyncAgent | None, text: str) -> str:
    """Make a receiver's or a library's message fit to store and show."""
    if agent is not None:
        for name, value in vars(agent.settings).items():
            if value and is_secret(agent.schema.get(name)):
                text = text.replace(value, "[secret]")
    printable = "".join(c if c.isprintable() else " " for c in text[:1000])
    return " ".join(printable.split())
