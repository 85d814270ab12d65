"""Run the benchmarks, all or the named ones, and print one table."""

import pkgutil
from importlib import import_module

import click

import benchmarks
from benchmarks.table import HEADER, as_markdown


@click.command()
@click.argument("names", nargs=-1)
@click.option("--scale", default=1.0, help="Size of the generated sites; 0.05 is a smoke run.")
def main(names, scale):
    found = [each.name for each in pkgutil.iter_modules(benchmarks.__path__)]
    if unknown := set(names) - set(found):
        raise click.UsageError(f"No benchmark {', '.join(sorted(unknown))}.")
    click.echo(HEADER)
    for name in names or [name for name in found if not name.startswith("_")]:
        if measure := getattr(import_module(f"benchmarks.{name}"), "measure", None):
            for row in measure(scale):
                click.echo(as_markdown(row))


if __name__ == "__main__":
    main()
