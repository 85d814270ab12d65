"""agent save and agent load."""

from collections.abc import Sequence
from typing import IO

import click

from pushsync_plugin.cli.output import printable
from pushsync_plugin.cli.site import Site, pass_site


@click.command()
@click.argument("file", type=click.File("wb", atomic=True, lazy=True))
@click.argument("names", nargs=-1, metavar="[NAME]...")
@pass_site
def save(site: Site, file: IO[bytes], names: Sequence[str]) -> None:
    """Save agents' settings to a file, without their secrets.

    With no name, all agents are saved. A FILE of "-" is standard output.
    """
    from pushsync_plugin.control.transfer import save_agents

    names = list(dict.fromkeys(names)) or site.manager.agent_names()
    content = save_agents(site.manager, names)
    file.write(content)
    click.echo(f"Saved: {', '.join(names) or 'no agents'}.", err=True)


@click.command()
@click.argument("file", type=click.File("rb"))
@click.option("--replace", is_flag=True, help="Also load the settings of agents that exist.")
@pass_site
def load(site: Site, file: IO[bytes], replace: bool) -> None:
    """Add the agents from a saved file. They start paused."""
    from pushsync_plugin.control.transfer import load_agents

    for sentence in load_agents(site.manager, file, replace=replace):
        click.echo(printable(sentence))
