"""`indico pushsync`: the commands of every host, and the two for livesync."""

import click

from pushsync_plugin.cli import commands_for
from pushsync_plugin.hosts.indico import livesync
from pushsync_plugin.hosts.indico.host import IndicoHost


def indico_commands(host: IndicoHost) -> click.Group:
    group = commands_for(lambda: host)

    @group.command("migrate-from-livesync")
    @click.option("--name", default="citadel", show_default=True, help="The new agent's name.")
    @click.option("--dry-run", is_flag=True, help="Say what would be done, and change nothing.")
    def migrate(name: str, dry_run: bool) -> None:
        """Take Citadel over from livesync, with its settings, ids and queue."""
        plan = livesync.plan_takeover(host)
        click.echo(f'The agent "{name}" takes over from livesync, with these settings:')
        for setting, value in plan.settings.items():
            shown = ", ".join(value) if isinstance(value, list) else value
            click.echo(f"  {setting}: {'(hidden)' if setting == 'token' else shown}")
        click.echo(f"Records that keep their ids in Citadel: {plan.records:,}")
        click.echo(f"Objects with changes waiting in livesync's queue: {plan.queued:,}")
        if plan.other_agents:
            click.echo(f"Agents that stay with livesync: {', '.join(plan.other_agents)}")
        if dry_run:
            click.echo("This was a dry run, so nothing was changed.")
            return
        livesync.take_over(host, plan, name)
        click.echo('Done. Celery now brings each record up to date: see "indico pushsync status".')
        click.echo("Keep livesync and citadel in PLUGINS, since the search box needs them.")

    @group.command("return-to-livesync")
    @click.argument("name", default="citadel")
    def hand_back(name: str) -> None:
        """Give Citadel back to livesync, with an id map of what it holds now."""
        agent_id = livesync.hand_back(host, name)
        click.echo(f'"{name}" is removed, and livesync has an agent again. To start it, run:')
        click.echo(f"  indico livesync initial-export --force {agent_id}")
        click.echo("  indico citadel upload")

    return group
