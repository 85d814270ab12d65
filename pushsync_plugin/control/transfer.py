"""Agents' settings as a JSON file, without their secrets."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from functools import partial
from pathlib import Path
from typing import IO, Any, get_origin

from pushsync_plugin.agents.registry import load_agent_type
from pushsync_plugin.control import configuring
from pushsync_plugin.control.configuring import AgentDescription
from pushsync_plugin.control.manager import DataSyncAgentManager
from pushsync_plugin.errors import NotEnabled, PushSyncError, UsageError, describe, unknown
from pushsync_plugin.fields import DataPath
from pushsync_plugin.records import ANONYMOUS
from pushsync_plugin.settings import as_text, fields_of, is_secret
from pushsync_plugin.storage.store import MOST_AGENTS

FORMAT = "pushsync agents 1"
LARGEST_FILE = 5_000_000


@dataclass
class _Entry:
    name: str = ""
    type: str = ""
    principal: str = ANONYMOUS
    from_now: bool = False
    settings: dict[str, Any] = field(default_factory=dict)
    secrets: list[str] = field(default_factory=list)
    """The names of the secrets that were left out."""


def save_agents(manager: DataSyncAgentManager, names: Iterable[str]) -> bytes:
    entries = [vars(_entry_of(manager.describe(name), manager.host.data_dir)) for name in names]
    document = {"format": FORMAT, "agents": entries}
    text = json.dumps(document, indent=2, ensure_ascii=False, default=partial(as_text, None))
    return f"{text}\n".encode()


def load_agents(
    manager: DataSyncAgentManager, file: IO[bytes], *, replace: bool = False, from_web: bool = False
) -> list[str]:
    """Check the whole file, then load it. Return a sentence for each agent.

    What is loaded is paused, since the file may come from another site that feeds these receivers.
    """
    entries = _read(file)
    existing = {name.lower(): manager.describe(name) for name in manager.agent_names()}
    if len(existing.keys() | {entry.name.lower() for entry in entries}) > MOST_AGENTS:
        raise UsageError(f"A site can have at most {MOST_AGENTS} agents. Nothing was loaded.")
    loads = [_Load(manager, each, existing.get(each.name.lower()), from_web) for each in entries]
    for load in loads:
        try:
            if replace or not load.old:
                load.check()
        except NotEnabled:
            raise
        except PushSyncError as error:
            raise UsageError(f'Agent "{load.entry.name}": {error} Nothing was loaded.') from None
    return [load.apply(replace) for load in loads]


def _entry_of(agent: AgentDescription, data_dir: Path) -> _Entry:
    schema, settings = load_agent_type(agent.type).schema, dict(agent.settings)
    for name, value in settings.items():
        # Relative to the data folder, so that the file suits another site too.
        if isinstance(schema[name], DataPath) and Path(value).is_relative_to(data_dir.resolve()):
            settings[name] = str(Path(value).relative_to(data_dir.resolve()))
    from_now = agent.from_now is not None
    secrets = [name for name in agent.secrets if name in schema]
    return _Entry(agent.name, agent.type, agent.principal, from_now, settings, secrets)


class _Load:
    def __init__(
        self,
        manager: DataSyncAgentManager,
        entry: _Entry,
        old: AgentDescription | None,
        from_web: bool,
    ) -> None:
        self.manager, self.entry, self.old, self.from_web = manager, entry, old, from_web
        self.settings: dict[str, Any] = {}
        self.lacking: list[str] = []

    def check(self) -> None:
        host, entry, old = self.manager.host, self.entry, self.old
        configuring.checked_name(entry.name)
        entry.type = configuring.checked_type(entry.type)
        if old and old.type != entry.type:
            raise UsageError(f"It is a {old.type} agent here, and a {entry.type} one in the file.")
        entry.principal = configuring.checked_principal(host, entry.principal)
        agent_type = load_agent_type(entry.type)
        schema = fields_of(agent_type.schema)
        for name, value in entry.settings.items():
            is_path = isinstance(schema.get(name), DataPath) and value and isinstance(value, str)
            self.settings[name] = str(host.data_dir / value) if is_path else value
        # A variable stands in for each secret, so the agent sends nothing until it has them.
        known = [name for name, each in schema.items() if is_secret(each)]
        if strange := set(entry.secrets).difference(known):
            raise UsageError(unknown("secret", min(strange), known))
        wanted = {*entry.secrets, *(old.secrets if old else ())} - entry.settings.keys()
        secrets = [name for name in known if name in wanted]
        stand_ins = {name: f"env:{_variable(entry.name, name)}" for name in secrets}
        before = old.settings if old else {}
        self.settings = dict.fromkeys(before, "") | self.settings | stand_ins
        values = configuring.checked_settings(
            host, agent_type, before, self.settings, self.from_web
        )
        changed = configuring.changed_settings(agent_type, before, values)
        kept = old.secrets if old and changed.isdisjoint(agent_type.address_fields) else ()
        self.lacking = [name for name in secrets if name not in kept]
        for name in stand_ins.keys() & kept:
            del self.settings[name]

    def apply(self, replace: bool) -> str:
        manager, entry, old = self.manager, self.entry, self.old
        if old and not replace:
            return f'"{old.name}" exists already, and stays as it is.'
        values: dict[str, Any] = {"principal": entry.principal, "settings": self.settings}
        if old:
            manager.pause(old.name)
            manager.update_agent(old.name, from_web=self.from_web, **values)
        else:
            values |= {"from_now": entry.from_now, "paused": True}
            manager.add_agent(entry.name, entry.type, from_web=self.from_web, **values)
        done = f'"{entry.name}" was {"replaced" if old else "added"}, and is paused.'
        if self.lacking:
            return f"{done} Set its secrets ({', '.join(self.lacking)}), then resume it."
        return f"{done} Check its settings, then resume it."


def _variable(agent: str, setting: str) -> str:
    return re.sub(r"\W", "_", f"PUSHSYNC_{agent}_{setting}".upper())


def _read(file: IO[bytes]) -> list[_Entry]:
    content = file.read(LARGEST_FILE + 1)
    if len(content) > LARGEST_FILE:
        raise UsageError(f"The file is larger than {LARGEST_FILE:,} bytes.")
    try:
        document = json.loads(content, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        cause = str(error) if isinstance(error, json.JSONDecodeError) else describe(error)
        raise UsageError(f"The file is not valid JSON. {cause}.") from None
    match document:
        case {"format": str(found), "agents": list(agents)} if found == FORMAT:
            entries = [_checked_entry(number, each) for number, each in enumerate(agents, 1)]
        case _:
            raise UsageError(f'The file needs "format": "{FORMAT}" and a list "agents".')
    if not entries:
        raise UsageError("The file holds no agents.")
    _without_repeats([(entry.name.lower(), None) for entry in entries])
    return entries


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = {}
    for name, value in pairs:
        if name in found:
            raise UsageError(f'The file has "{name}" twice in one place.')
        found[name] = value
    return found


def _checked_entry(number: int, given: Any) -> _Entry:
    where = f"Agent {number} in the file"
    if not isinstance(given, dict):
        raise UsageError(f"{where} is not an object.")
    kinds: dict[str, Any] = {f.name: get_origin(f.type) or f.type for f in fields(_Entry)}
    words = {str: "text", bool: "true or false", dict: "an object", list: "a list"}
    for name, value in given.items():
        if name not in kinds:
            raise UsageError(f"{where}: {unknown('field', name, kinds)}")
        if not isinstance(value, kinds[name]):
            raise UsageError(f'{where}: "{name}" must be {words[kinds[name]]}.')
    entry = _Entry(**given)
    if not all(isinstance(name, str) for name in entry.secrets):
        raise UsageError(f'{where}: "secrets" must be a list of names.')
    for name, value in entry.settings.items():
        parts = value if isinstance(value, list) else [value]
        if any(isinstance(part, dict | list) for part in parts):
            raise UsageError(f'{where}: the setting "{name}" must be a value or a list of values.')
    return entry
