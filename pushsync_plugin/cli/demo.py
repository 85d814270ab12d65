"""The command that serves the sample site."""

import logging
from pathlib import Path

import click


@click.command()
@click.option(
    "--dir",
    "folder",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The site's folder, created if need be. [default: that of --host, or pushsync-demo]",
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help="The port on 127.0.0.1. [default: the last one used, or 8000, or else any free one]",
)
@click.option(
    "--load",
    "files",
    type=click.Path(path_type=Path),
    metavar="FILE",
    multiple=True,
    help="A programme in Pentabarf or frab XML, or in frab or pretalx JSON. May be repeated.",
)
@click.option(
    "--bare", is_flag=True, help="Enable the plugin, but add no programme, agents or scheduler."
)
def demo(folder: Path | None, port: int | None, files: tuple[Path, ...], bare: bool) -> None:
    """Create or reopen the sample conference site, and serve it.

    A new site gets a built-in programme, or the files given, and has search on. Other commands
    reach it with --host demo:DIR, whether or not it is running.
    """
    from pushsync_plugin.demo.serving import serve

    if folder is None:
        kind, _, place = click.get_current_context().find_root().params["spec"].partition(":")
        folder = Path(place if kind == "demo" and place else "pushsync-demo")
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", force=True)
    serve(folder, port, files, bare, click.echo)
