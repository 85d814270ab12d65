"""An agent's settings: the ones that all have, and how typed text becomes stored values."""

import os
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from zope import schema
from zope.interface import Interface
from zope.schema import interfaces as problems

from pushsync_plugin.errors import AgentUnavailable, SettingError, UsageError, unknown
from pushsync_plugin.fields import ByteSize, DataPath, Lines, Seconds, Words
from pushsync_plugin.parsing.quantities import parse_bytes, parse_count, parse_day, parse_seconds
from pushsync_plugin.parsing.rules import parse_rule
from pushsync_plugin.records import OPTIONAL_FIELDS

_DAY = 86400.0
_FROM_ENVIRONMENT = "env:"
_LONGEST_VALUE = 100_000
_TRUTH = dict.fromkeys(("true", "yes", "y", "on", "1"), True) | dict.fromkeys(
    ("false", "no", "n", "off", "0"), False
)


class IAgentSettings(Interface):
    """The settings of every agent. An agent's own schema extends this."""

    every = Seconds(
        title="Interval", description="Seconds between cycles.", default=5.0, min=0.05, max=7 * _DAY
    )
    timeout = Seconds(
        title="Time-out",
        description="Seconds to wait for one request to the receiver.",
        default=30.0,
        min=0.1,
        max=3600.0,
    )
    limit = schema.Int(
        title="Limit", description="Most records sent in a cycle; 0 for all.", default=0, min=0
    )
    batch = schema.Int(
        title="Batch size",
        description="Most records sent at once.",
        default=1_000,
        min=1,
        max=10_000,
    )
    max_record_size = ByteSize(
        title="Largest record",
        description="A record that renders larger than this, not counting its file, fails.",
        default=5_000_000,
        min=1,
        max=100_000_000,
    )
    sweep = Seconds(
        title="Sweep interval",
        description="Seconds between searches for edits that fired no signal.",
        default=_DAY,
        min=1.0,
        max=366 * _DAY,
    )
    omit = Words(
        title="Fields left out",
        description="Fields of a record that are never sent.",
        choices=OPTIONAL_FIELDS,
    )
    under = Words(
        title="Scope",
        description='Keys of the categories or folders to cover. Empty or "*" is the whole site.',
    )
    outside = Words(
        title="Left out of the scope",
        description="Keys of categories or folders whose content is never sent.",
    )
    rules = Lines(
        title="Rules",
        description='Send only what matches one of these, such as "added image/* >5MB".',
        constraint=lambda rules: all(parse_rule(rule) for rule in rules),
    )


COMMON_SETTINGS = frozenset(schema.getFieldNames(IAgentSettings))


def fields_of(interface: Any) -> dict[str, Any]:
    """A schema's fields by name: the agent's own first, then those that all have."""
    ordered = schema.getFieldsInOrder(interface)
    return dict(sorted(ordered, key=lambda item: item[0] in COMMON_SETTINGS))


def is_secret(field: Any) -> bool:
    return isinstance(field, schema.Password)


def as_text(field: Any, value: Any) -> str:
    """A value as a user would type it."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, tuple | list | set):
        return getattr(field, "joiner", Lines.joiner).join(map(str, value))
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def update_settings(
    interface: Any,
    stored: Mapping[str, Any],
    typed: Mapping[str, Any],
    *,
    confine_to: Path | None = None,
) -> dict[str, Any]:
    """The stored values with the typed ones applied. An empty one returns to its default."""
    fields = fields_of(interface)
    values = {name: value for name, value in stored.items() if name in fields}
    for spelling, raw in typed.items():
        plain = spelling.strip().lower().replace("-", "_")
        name = next((name for name in fields if name.lower() == plain), None)
        if name is None:
            raise SettingError(spelling, unknown("setting", spelling, fields))
        if isinstance(raw, list) and not isinstance(fields[name], schema.Collection):
            raw = raw[-1] if raw else None  # Given twice, as an option can be.
        text = as_text(fields[name], raw)
        if not text.strip():
            values.pop(name, None)
        elif text != values.get(name):
            values[name] = _parse(fields[name], text, confine_to)
    for name, field in fields.items():
        if field.required and field.default is None and name not in values:
            raise SettingError(name, f'The setting "{name}" is required: {field.title}.')
    return values


def with_defaults(interface: Any, stored: Mapping[str, Any]) -> dict[str, Any]:
    return {name: stored.get(name, field.default) for name, field in fields_of(interface).items()}


class _Resolved(SimpleNamespace):
    def __repr__(self) -> str:
        # Error trackers, such as Indico's, record the local variables of a traceback.
        return f"<settings: {', '.join(vars(self))}>"


def resolve_settings(interface: Any, stored: Mapping[str, Any]) -> SimpleNamespace:
    """What an agent works with: defaults filled in, and secrets read from the environment."""
    values = with_defaults(interface, stored)
    for name, value in values.items():
        if is_secret(interface[name]) and value and value.startswith(_FROM_ENVIRONMENT):
            variable = value.removeprefix(_FROM_ENVIRONMENT)
            if not os.environ.get(variable):
                raise AgentUnavailable(f'The variable {variable}, for "{name}", is not set.')
            values[name] = os.environ[variable]
    return _Resolved(**values)


def names_variable(secret: str) -> bool:
    """Whether a stored secret is only the name of an environment variable, and so safe to show."""
    return secret.startswith(_FROM_ENVIRONMENT)


def _parse(field: Any, text: str, confine_to: Path | None) -> Any:
    name = field.__name__
    try:
        if len(text) > _LONGEST_VALUE:
            raise UsageError(f"It is longer than {_LONGEST_VALUE:,} characters.")
        value = _convert(field, text, confine_to)
        field.validate(value)
    except UsageError as error:
        raise SettingError(name, f'Setting "{name}": {error}') from None
    except (problems.ValidationError, ValueError) as error:
        raise SettingError(name, f'Setting "{name}": {_explain(field, error)}') from None
    return value


def _convert(field: Any, text: str, confine_to: Path | None) -> Any:
    text.encode()  # Bytes from a shell that are not text would fail later, at the receiver.
    if is_secret(field):
        if names_variable(text) and not text.startswith(f"{_FROM_ENVIRONMENT}PUSHSYNC_"):
            raise UsageError("The variable's name must start with PUSHSYNC_.")
        return text.strip("\r\n")
    text = text.strip()
    match field:
        case Seconds():
            return parse_seconds(text)
        case ByteSize():
            return parse_bytes(text)
        case schema.Bool():
            if text.lower() not in _TRUTH:
                raise UsageError(f'"{text}" is neither yes nor no.')
            return _TRUTH[text.lower()]
        case schema.Int():
            return parse_count(text)
        case schema.Date():
            return parse_day(text)
        case schema.Choice():
            return _choose(text, {str(term.value): term.value for term in field.vocabulary})
        case DataPath():
            return _locate(text, confine_to)
        case Words():
            words = filter(None, map(str.strip, field.separators.split(text)))
            choices = {choice: choice for choice in field.choices}
            return tuple(dict.fromkeys(_choose(w, choices) if choices else w for w in words))
        case schema.Tuple() | schema.List() | schema.Set():
            words = filter(None, map(str.strip, Words.separators.split(text)))
            return field._type(_convert(field.value_type, word, confine_to) for word in words)
    if not hasattr(field, "fromUnicode"):
        raise UsageError(f"The agent's schema makes it a {type(field).__name__}, which is no text.")
    return field.fromUnicode(text)


def _choose(text: str, choices: Mapping[str, Any]) -> Any:
    for spelling, value in choices.items():
        if spelling.lower() == text.lower():
            return value
    raise UsageError(unknown("choice", text, choices))


def _locate(text: str, confine_to: Path | None) -> str:
    if confine_to is None:
        return os.path.abspath(os.path.expanduser(text))
    path = (confine_to / text).resolve()
    if confine_to.resolve() not in path.parents:
        raise UsageError("A path set through the web must lie inside the plugin's data folder.")
    return str(path)


def _explain(field: Any, error: Exception) -> str:
    if isinstance(error, problems.TooSmall):
        return f"It must be at least {as_text(field, field.min)}."
    if isinstance(error, problems.TooBig):
        return f"It must be at most {as_text(field, field.max)}."
    # The error's own text would repeat the value, which may be a secret.
    return f"This value is not allowed. {field.description}".strip()
