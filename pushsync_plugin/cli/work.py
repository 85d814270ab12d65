"""The commands that make agents work: run, worker, export, retry and their like."""

import sys
from collections.abc import Sequence
from typing import Any

import click

from pushsync_plugin.cli.cycles import run_cycles
from pushsync_plugin.cli.output import json_option
from pushsync_plugin.cli.site import Site, log_to_stderr, pass_site, stop_on_signals

names_argument = click.argument("names", nargs=-1, metavar="[NAME]...")


@click.command()
@names_argument
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Most records for each agent.")
@json_option
@pass_site
def run(site: Site, names: Sequence[str], limit: int | None, as_json: bool) -> None:
    """Run one cycle now, ignoring any back-off.

    With no name, all agents run, side by side.
    """
    sys.exit(run_cycles(site, names, limit=limit, as_json=as_json))


@click.command()
@pass_site
def worker(site: Site) -> None:
    """Run one scheduled job for each agent, until stopped.

    Any number of workers may run. SIGTERM ends one after the batch that is being sent.
    """
    from pushsync_plugin.scheduling.scheduler import Scheduler

    stop = stop_on_signals()
    waiting = "" if site.manager.enabled else " It waits for the plugin to be enabled."
    log_to_stderr()
    scheduler = Scheduler(site.host)
    scheduler.start()
    click.echo(f"The worker is running.{waiting}", err=True)
    stop.wait()
    scheduler.stop()


@click.command()
@click.argument("names", nargs=-1, required=True, metavar="NAME...")
@click.option("--since", metavar="DATE", help="The first day, in the site's time zone.")
@click.option("--until", metavar="DATE", help="The last day, which is included.")
@click.option(
    "--by",
    type=click.Choice(["modified", "start"], case_sensitive=False),
    default="modified",
    show_default=True,
    help="Which date counts.",
)
@click.option("--under", metavar="KEY", help="Only this record or container, and all beneath it.")
@click.option("--force", is_flag=True, help="Also send what the receiver should have already.")
@json_option
@pass_site
def export(site: Site, names: Sequence[str], as_json: bool, **selection: Any) -> None:
    """Send existing records, by date or beneath one key.

    If it is interrupted, the same command, "run" or a worker resumes it.
    """
    for option, value in selection.items():
        if value == "":  # Most likely an unset variable, which must not mean the whole site.
            raise click.UsageError(f"--{option} is empty.")
    site.manager.status(*names)  # Any unknown name stops it before anything is asked for.
    for name in names:
        site.manager.export(name, **selection)
    sys.exit(run_cycles(site, names, to_the_end=True, as_json=as_json))


@click.command()
@click.argument("name")
@click.argument("keys", nargs=-1, metavar="[KEY]...")
@json_option
@pass_site
def retry(site: Site, name: str, keys: Sequence[str], as_json: bool) -> None:
    """Send failed records again: all, or the keys given."""
    site.manager.retry(name, keys)
    sys.exit(run_cycles(site, [name], as_json=as_json))


@click.command()
@click.argument("name")
@click.argument("keys", nargs=-1, metavar="[KEY]...")
@pass_site
def dismiss(site: Site, name: str, keys: Sequence[str]) -> None:
    """Let failed records no longer count against an agent's health: all, or the keys given.

    They stay listed, and are still tried again. A refused withdrawal cannot be dismissed.
    """
    site.manager.dismiss(name, keys)
    sys.exit(run_cycles(site, [name]))


@click.command()
@names_argument
@json_option
@pass_site
def sweep(site: Site, names: Sequence[str], as_json: bool) -> None:
    """Look now for edits that fired no signal. Jobs do this daily."""
    for status in site.manager.status(*names):
        site.manager.sweep(status.name)
    sys.exit(run_cycles(site, names, to_the_end=True, as_json=as_json))


@click.command()
@click.argument("name")
@click.option("--cancel", is_flag=True, help="Delete the new index, and keep the live one.")
@json_option
@pass_site
def rebuild(site: Site, name: str, cancel: bool, as_json: bool) -> None:
    """Fill a new index, and then swap it in.

    Edits keep reaching the live index meanwhile. An interrupted rebuild resumes.
    """
    if cancel:
        [status] = site.manager.status(name)
        site.manager.cancel_rebuild(name)
        said = "The rebuild is cancelled." if status.rebuilding else "No rebuild is under way."
        click.echo(said, err=as_json)
    else:
        site.manager.rebuild(name)
    sys.exit(run_cycles(site, [name], to_the_end=True, as_json=as_json))


@click.command()
@click.argument("name")
@pass_site
def confirm(site: Site, name: str) -> None:
    """Answer yes to what an agent asks, such as whether the site has moved."""
    if site.manager.confirm(name):
        click.echo(f'Confirmed. "{name}" goes on at its next cycle.')
    else:
        click.echo(f'Nothing of "{name}" waits for confirmation.')


@click.command()
@pass_site
def restored(site: Site) -> None:
    """Recheck all after the database was restored from a backup."""
    from pushsync_plugin.cycle.receiver.contact import STRAYS_REMAIN

    site.manager.restored()
    click.echo("At its next cycle each agent withdraws what it may not read, and sends all again.")
    click.echo(STRAYS_REMAIN)
