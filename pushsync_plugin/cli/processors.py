"""processors: which ones are installed."""

import click

from pushsync_plugin.cli.output import json_option, print_json, print_table


@click.command()
@json_option
def processors(as_json: bool) -> None:
    """List the installed processors.

    A chain of them is an agent, so "export", "failed" and "retry" work on it:

    \b
    pushsync agent add extract processors --as everything --set chain=text,language
    """
    from pushsync_plugin.processing.registry import describe_processors

    found = describe_processors()
    if as_json:
        print_json([each._asdict() for each in found])
    else:
        rows = [
            (p.name, ", ".join(p.reads), ", ".join(p.writes), p.problem or p.title) for p in found
        ]
        print_table(("Processor", "Reads", "Fills", "Finds"), rows)
