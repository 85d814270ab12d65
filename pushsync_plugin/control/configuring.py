"""Checks what an administrator asks of an agent, before anything is stored."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from pushsync_plugin.agents.base import DataSyncAgent
from pushsync_plugin.agents.registry import agent_type_names, load_agent_type
from pushsync_plugin.errors import AgentUnavailable, SettingError, UsageError, unknown
from pushsync_plugin.host import Host
from pushsync_plugin.parsing.quantities import parse_day
from pushsync_plugin.parsing.rules import parse_rule
from pushsync_plugin.records import ANONYMOUS, EVERYTHING
from pushsync_plugin.settings import (
    COMMON_SETTINGS,
    IAgentSettings,
    fields_of,
    is_secret,
    names_variable,
    update_settings,
    with_defaults,
)
from pushsync_plugin.storage.agent import Configuration, StoredAgent

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
_SELECTING = ("omit", "under", "outside", "rules", "max_record_size")


@dataclass(frozen=True)
class AgentDescription:
    """An agent's configuration, without its secrets."""

    name: str
    type: str
    principal: str
    settings: dict[str, Any]
    """What was set, with no defaults. Of a secret, only a reference to a variable shows."""
    defaults: dict[str, Any]
    secrets: tuple[str, ...]
    """The names of the secrets that are set and hidden."""
    paused: bool
    from_now: float | None
    revision: int


def describe_agent(agent: StoredAgent) -> AgentDescription:
    configuration = agent.configuration
    stored = configuration.settings
    try:
        fields = fields_of(load_agent_type(configuration.type).schema)
    except AgentUnavailable:
        fields = fields_of(IAgentSettings)  # Any of its own settings could be a secret.
    hidden = tuple(
        name
        for name, value in stored.items()
        if name not in fields or (is_secret(fields[name]) and not names_variable(value))
    )
    return AgentDescription(
        agent.name,
        configuration.type,
        configuration.principal,
        {name: value for name, value in stored.items() if name not in hidden},
        {name: field.default for name, field in fields.items()},
        hidden,
        configuration.paused,
        configuration.since,
        configuration.revision,
    )


def draft(
    host: Host,
    saved: StoredAgent | None,
    agent_type: str,
    principal: str | None,
    settings: Mapping[str, Any] | None,
    from_web: bool,
) -> Configuration:
    """A checked configuration: a new one, or the saved agent's with these changes."""
    old = saved.configuration if saved else None
    agent_type = old.type if old else checked_type(agent_type)
    try:
        loaded = load_agent_type(agent_type)
    except AgentUnavailable as error:
        raise SettingError("type", str(error)) from error
    if principal is None or (old and principal == old.principal):
        principal = old.principal if old else ANONYMOUS
    else:
        principal = checked_principal(host, principal)
    values = checked_settings(host, loaded, old.settings if old else {}, settings or {}, from_web)
    return Configuration(agent_type, principal, values, host.identity, None)


def checked_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise SettingError(
            "name",
            f'"{name}" will not do as a name. Use up to 64 letters, digits, "-", "_" and ".", '
            "starting with a letter or digit.",
        )
    return name


def checked_type(name: str) -> str:
    known = agent_type_names()
    for spelling in (name, name.strip().lower()):
        if spelling in known:
            return spelling
    raise SettingError("type", unknown("agent type", name, known))


def checked_principal(host: Host, text: str) -> str:
    kind, _, name = (part.strip() for part in text.partition(":"))
    kind = kind.lower()
    if kind in (ANONYMOUS, EVERYTHING) and not name:
        return kind
    if kind not in ("user", "group") or not name:
        raise SettingError(
            "principal", f'"{text}" is not anonymous, everything, user:ID or group:ID.'
        )
    with host.snapshot() as snapshot:
        if snapshot.standing(f"{kind}:{name}") is not None:
            return f"{kind}:{name}"
        similar = [*snapshot.principals(name[:2], 200), *snapshot.principals("", 200)]
    known = {each.removeprefix(f"{kind}:") for each, _ in similar if each.startswith(f"{kind}:")}
    raise SettingError("principal", unknown(kind, name, known))


def checked_key(host: Host, key: str, field: str) -> str:
    """The key itself, or that of the page at this URL."""
    with host.snapshot() as snapshot:
        key = ("://" in key and snapshot.key_for_url(key)) or key
        if key not in snapshot.inspect([key], EVERYTHING):
            raise SettingError(field, f'The site has nothing with the key "{key}".')
    return key


def checked_settings(
    host: Host,
    agent_type: type[DataSyncAgent],
    stored: Mapping[str, Any],
    typed: Mapping[str, Any],
    from_web: bool,
) -> dict[str, Any]:
    confine_to: Path | None = host.data_dir if from_web else None
    values = update_settings(agent_type.schema, stored, typed, confine_to=confine_to)
    for field in values.keys() & {"under", "outside"}:
        known = ("*", *stored.get(field, ()))
        values[field] = tuple(
            k if k in known else checked_key(host, k, field) for k in values[field]
        )
    _check_types(host, set(values.get("rules", ())).difference(stored.get("rules", ())))
    changed = changed_settings(agent_type, stored, values)
    if from_web and not changed.isdisjoint(agent_type.address_fields):
        for name in stored.keys() & values.keys() - typed.keys():
            if is_secret(agent_type.schema[name]):
                raise SettingError(name, "The address has changed, so type this secret again.")
    agent_type.check_settings(SimpleNamespace(**with_defaults(agent_type.schema, values)))
    return values


def _check_types(host: Host, rules: set[str]) -> None:
    """A mistyped type would match nothing, and so empty the receiver."""
    if named := {each for rule in rules for each in parse_rule(rule).types}:
        with host.snapshot() as snapshot:
            known = snapshot.record_types()
        if known and (strange := named - {each.lower() for each in known}):
            raise SettingError("rules", unknown("record type", min(strange), known))


def changed_settings(
    agent_type: type[DataSyncAgent], old: Mapping[str, Any], new: Mapping[str, Any]
) -> set[str]:
    before, after = (with_defaults(agent_type.schema, values) for values in (old, new))
    return {name for name in after if before[name] != after[name]}


def alters_receiver(agent_type: type[DataSyncAgent], changed: set[str]) -> bool:
    """Whether what the ledger says was sent may no longer be what the receiver should hold."""
    return any(
        name not in COMMON_SETTINGS
        and name not in agent_type.connection_fields
        and not is_secret(agent_type.schema[name])
        for name in changed
    )


def alters_selection(changed: set[str]) -> bool:
    return not changed.isdisjoint(_SELECTING)


def checked_window(
    host: Host, since: date | str | None, until: date | str | None, by: str
) -> tuple[Any, ...]:
    """The span of an export by date. Both days are included, in the host's time zone."""
    if by not in ("modified", "start"):
        raise SettingError("by", unknown("date field", by, ("modified", "start")))
    if not since and not until:
        return ()
    start = _midnight(host, since, 0, "since") if since else float("-inf")
    end = _midnight(host, until, 1, "until") if until else float("inf")
    if start >= end:
        raise SettingError("until", f"The last day, {until}, is before the first, {since}.")
    return by, start, end


def _midnight(host: Host, day: date | str, days_later: int, field: str) -> float:
    try:
        day = parse_day(day) if isinstance(day, str) else day
        return datetime.combine(day + timedelta(days_later), time(), host.timezone).timestamp()
    except UsageError as error:
        raise SettingError(field, str(error)) from None
    except OverflowError:
        return float("inf")
