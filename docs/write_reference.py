"""Writes reference.md from the commands and the agents' schemas. `make reference` runs it."""

from collections.abc import Iterator
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import click

from pushsync_plugin.cli import main
from pushsync_plugin.settings import IAgentSettings, as_text, fields_of, is_secret

PAGE = Path(__file__).with_name("reference.md")


def reference() -> str:
    parts = [
        "# Commands and settings",
        "`make reference` writes this page from the code.",
        *_command(click.Context(main, info_name="pushsync")),
        "## Settings of every agent",
        "Give them as `--set KEY=VALUE` or `--KEY VALUE`. A secret may be `env:PUSHSYNC_NAME`.",
        _settings(fields_of(IAgentSettings)),
    ]
    for entry in sorted(distribution("pushsync").entry_points.select(group="pushsync.agents")):
        agent = entry.load()
        own = {n: f for n, f in fields_of(agent.schema).items() if f is not IAgentSettings.get(n)}
        parts += [f"## Settings of `{entry.name}`", f"{agent.title}.", _settings(own)]
    return "\n\n".join(parts) + "\n"


def _command(context: click.Context) -> Iterator[str]:
    command = context.command
    pieces = [piece for piece in command.collect_usage_pieces(context) if piece != "[OPTIONS]"]
    names = [context.info_name]
    parent = context
    while parent := parent.parent:
        names.insert(0, parent.info_name)
    yield f"{'###' if context.parent else '##'} `{' '.join(names + pieces)}`"
    for paragraph in filter(None, (command.help or "").split("\n\n")):
        text = " ".join(paragraph.split())
        yield f"    {text[1:].strip()}" if text.startswith("\b") else text
    options = [each for each in command.params if isinstance(each, click.Option)]
    if rows := [row for option in options if (row := option.get_help_record(context))]:
        yield _table(("Option", "Meaning"), [(f"`{name}`", meaning) for name, meaning in rows])
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            yield from _command(click.Context(command.get_command(context, name), context, name))


def _settings(fields: dict[str, Any]) -> str:
    rows = []
    for name, field in fields.items():
        default = as_text(field, field.default)
        shown = f"`{default}`" if default else "required" if field.required else ""
        meaning = field.description or f"{field.title}."
        rows.append((f"`{name}`", shown, meaning + " A secret." * is_secret(field)))
    return _table(("Setting", "Default", "Meaning"), rows)


def _table(headings: tuple[str, ...], rows: list[tuple[str, ...]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    cells = ([" ".join(cell.split()).replace("|", r"\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
