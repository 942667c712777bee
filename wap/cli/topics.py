"""The order in which `wap --help` lists the commands."""

from typing import Any

from typer.core import TyperGroup

TOPICS = {
    "Set up": "init validate suggest import backtest shadow adopt",
    "Write, audit and publish": "run write audit publish complete run-group publish-group settle",
    "Read": "signals wait changes gaps ask questions",
    "Look": "status incidents rows explain history profile diff budget report serve metrics",
    "Decide": "override discard reaudit rollback recheck dismiss",
    "Repair and clean": "repair quarantine release feedback scorecard drill clean recipe schemas",
    "Steer the anomaly checks": "mute unmute mutes exclude include",
    "Keep up": "watch gc",
}


class ByTopic(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for topic, names in TOPICS.items():
            with formatter.section(topic):
                formatter.write_dl([(n.ljust(width), self.commands[n].get_short_help_str(200)) for n in names.split()])
