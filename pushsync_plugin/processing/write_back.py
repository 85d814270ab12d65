"""Keeps a chain's results, and copies them into the host's own fields where it has any."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from pushsync_plugin.changes import DELIVERED, Outcome, Refused, Unavailable
from pushsync_plugin.errors import RecordError, UsageError, describe
from pushsync_plugin.processing.chain import Chain, Processed
from pushsync_plugin.processing.keeper import Keeper
from pushsync_plugin.processing.results import (
    FILLABLE,
    Marks,
    Values,
    blank,
    digest_of,
    is_empty,
    mark_of,
    valid_values,
    value_of,
    with_values,
)
from pushsync_plugin.processing.shelves import Kept
from pushsync_plugin.records import Record

Done = Mapping[str, tuple[Record, Processed] | None]
"""By key, the record with what the chain made of it, or None for one that is withdrawn."""


class Edit(NamedTuple):
    """What is to change in one of the host's objects, and our marks before and after."""

    base: Record
    fields: dict[str, Any]
    before: Marks
    after: Marks

    @property
    def meanwhile(self) -> Marks:
        """If the job dies, the host may hold either."""
        marks = self.before, self.after
        return {
            f: tuple({m for each in marks for m in each.get(f, ())}) for f in {*marks[0], *marks[1]}
        }


def plan(base: Record, values: Values, marks: Marks, writable: frozenset[str]) -> Edit:
    """Fill what is empty, and replace or clear what is ours. An editor's value stays."""
    fields, before, after = {}, {}, {}
    wanted = with_values(Record("", ""), values)
    for field in writable.intersection(FILLABLE):
        present = value_of(base, field)
        if mark_of(present) in marks.get(field, ()):
            before[field] = (mark_of(present),)
        elif field not in values or not is_empty(present):
            continue
        value = value_of(wanted, field)
        if value != blank(field):
            after[field] = (mark_of(value),)
        if mark_of(value) != mark_of(present):
            fields[field] = value
    return Edit(base, fields, before, after)


def deliver(keeper: Keeper, chain: Chain, done: Done) -> dict[str, Outcome]:
    """The shelf comes first, so agents have the result whatever becomes of the write-back."""
    earlier = keeper.kept(done)
    edits, outdated = _plan_edits(keeper, chain, done, earlier)
    outcomes: dict[str, Outcome] = dict.fromkeys(done, DELIVERED)
    entries: dict[str, Kept | None] = {}
    news = []
    for key, pair in done.items():
        marks = edits[key].meanwhile if key in edits else earlier[key].marks
        if pair is None:
            entries[key] = Kept(marks=marks) if key in edits else None
        else:
            record, (results, problem) = pair
            entries[key] = Kept(None if problem else chain.digest(record), results, marks)
            if problem:
                # The id keeps it in the ledger, so that its entry goes when the record does.
                outcomes[key] = Refused(problem, remote_id=key)
        if _filling(entries[key] or Kept()) != _filling(earlier[key]):
            news.append(key)
    keeper.keep(entries, news)

    settled: dict[str, Marks] = {}
    for key, edit in edits.items():
        try:
            written = not edit.fields or _write(keeper, chain, edit)
        except (UsageError, RecordError) as error:
            outcomes[key] = Refused(f"The host does not take the result: {error}", remote_id=key)
            settled[key] = edit.before
        except Exception as error:
            outcomes[key] = Unavailable(f"Cannot write back: {describe(error)}")
        else:
            settled[key] = edit.after if written else edit.before
            if not written:
                outdated.append(key)
    withdrawn = [key for key in settled if done[key] is None]
    if settled or outdated:
        keeper.mark(settled, [key for key in outdated if key not in withdrawn])
    for key in withdrawn:
        if settled[key] and outcomes[key] is DELIVERED:
            outcomes[key] = Unavailable("A record was edited while its result was being cleared.")
    if cleared := [key for key in withdrawn if not settled[key]]:
        keeper.keep(dict.fromkeys(cleared), ())
    return outcomes


def _plan_edits(
    keeper: Keeper, chain: Chain, done: Done, earlier: Mapping[str, Kept]
) -> tuple[dict[str, Edit], list[str]]:
    """The edits, onto the latest versions, and the keys whose input has changed since."""
    writable = keeper.host.writable_fields
    concerned = [
        key for key, pair in done.items() if earlier[key].marks or (pair and writable(pair[0].type))
    ]
    latest = keeper.load(concerned)
    edits, outdated = {}, []
    for key, edited in keeper.as_edited(latest).items():
        pair = done[key]
        values = valid_values(edited, pair[1].results) if pair else {}
        edits[key] = plan(latest[key], values, earlier[key].marks, writable(edited.type))
        # If that edit is undone before the chain looks again, the ledger would see nothing to do.
        if (
            pair
            and edited.modified != pair[0].modified
            and chain.digest(edited) != chain.digest(pair[0])
        ):
            outdated.append(key)
    return edits, outdated


def _write(keeper: Keeper, chain: Chain, edit: Edit) -> bool:
    def is_current(latest: Record) -> bool:
        return digest_of(latest, checked) == digest_of(edit.base, checked)

    checked = [*chain.inputs, *edit.fields]
    return keeper.host.write_back(edit.base.key, edit.fields, is_current)


def _filling(kept: Kept) -> list[Any]:
    return [result for result in kept.results if result.values]
