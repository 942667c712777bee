"""Formats `--help`: the list of commands, and each one's arguments."""

from typing import Any

from typer.core import TyperArgument, TyperCommand, TyperGroup

TOPICS = {
    "Set up": "init validate suggest import backtest shadow adopt",
    "Write, audit and publish": "run write audit publish complete run-group publish-group settle",
    "Read": "signals wait changes gaps ask questions",
    "Look": "status incidents rows explain history profile diff budget report serve metrics",
    "Decide": "override discard reaudit rollback recheck dismiss erase",
    "Repair and clean": "repair quarantine release feedback scorecard drill clean recipe schemas",
    "Steer the anomaly checks": "mute unmute mutes exclude include",
    "Keep up": "watch gc",
}


class ByTopic(TyperGroup):
    """Lists the commands under their topics."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for topic, names in TOPICS.items():
            with formatter.section(topic):
                formatter.write_dl([(n.ljust(width), self.commands[n].get_short_help_str(200)) for n in names.split()])


class PlainArguments(TyperCommand):
    """Shows arguments by name alone. Typer would wrap the names in braces, and add their Python types."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*(name for name, _ in self._arguments()), "[OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        options = (each.get_help_record(ctx) for each in self.get_params(ctx) if not isinstance(each, TyperArgument))
        for title, lines in (("Arguments", self._arguments()), ("Options", list(filter(None, options)))):
            if lines:
                with formatter.section(title):
                    formatter.write_dl(lines)

    def _arguments(self) -> list[tuple[str, str]]:
        return [(str(each.metavar), each.help or "") for each in self.params if isinstance(each, TyperArgument)]
