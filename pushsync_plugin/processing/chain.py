"""Runs a record through the processors in turn. Each sees what the earlier ones filled in."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from pushsync_plugin.errors import RecordError, describe
from pushsync_plugin.processing import sandbox
from pushsync_plugin.processing.base import Processor
from pushsync_plugin.processing.registry import load_processor
from pushsync_plugin.processing.results import (
    Result,
    digest_of,
    is_empty,
    valid_values,
    value_of,
    with_values,
)
from pushsync_plugin.processing.shelves import Kept
from pushsync_plugin.records import Record


class Limits(NamedTuple):
    timeout: float
    memory: int
    max_file_size: int


class Processed(NamedTuple):
    results: tuple[Result, ...]
    problem: str = ""
    """Why the chain stopped early. The results before that still count."""


class Chain:
    """Records come to it as their editors left them, without any chain's results."""

    def __init__(self, names: Sequence[str], limits: Limits) -> None:
        self.processors = {name.lower(): load_processor(name) for name in names}
        self.limits = limits
        # A field that it fills is an input too: whether an editor has set it decides what runs.
        self.inputs = sorted({f for p in self.processors.values() for f in (*p.reads, *p.writes)})

    def digest(self, record: Record) -> str:
        return digest_of(record, self.inputs)

    def takes(self, record: Record) -> bool:
        try:
            return any(_is_needed(each, record, record) for each in self.processors.values())
        except RecordError:
            return True  # It fails again in `run`, and is listed.

    def run(self, record: Record, kept: Kept) -> Processed:
        # With nothing changed, someone asked for it to be done again.
        earlier = () if kept.digest == self.digest(record) else kept.results
        reusable = {(result.processor, result.digest): result for result in earlier}
        results: list[Result] = []
        for name, processor in self.processors.items():
            filled = with_values(record, valid_values(record, results))
            try:
                if _is_needed(processor, record, filled):
                    reads = tuple(processor.reads)
                    digest = digest_of(filled, reads)
                    result = reusable.get((name, digest))
                    results.append(
                        result or Result(name, reads, digest, self._ask(processor, filled))
                    )
            except RecordError as error:
                return Processed(tuple(results), f'Processor "{name}": {error}')
        return Processed(tuple(results))

    def _ask(self, processor: type[Processor], record: Record) -> dict[str, Any]:
        seen, largest = _as_seen_by(processor, record), self.limits.max_file_size
        if seen.file and seen.file.size > largest:
            raise RecordError(
                f"The file has {seen.file.size:,} bytes, and the limit (max_file_size) is "
                f"{largest:,}."
            )
        return sandbox.run(processor, seen, self.limits.timeout, self.limits.memory)


def _is_needed(processor: type[Processor], edited: Record, filled: Record) -> bool:
    if not any(is_empty(value_of(edited, field)) for field in processor.writes):
        return False
    try:
        return processor.takes(_as_seen_by(processor, filled))
    except Exception as error:
        raise RecordError(describe(error)) from error


def _as_seen_by(processor: type[Processor], record: Record) -> Record:
    """Only what it says that it reads, so that a result cannot rest on anything else."""
    values = {field: value_of(record, field) for field in processor.reads}
    return with_values(Record(record.key, record.type), values)
