"""Formats `--help`: the list of commands, and each one's arguments."""

from typing import Any

from typer.core import TyperArgument, TyperCommand, TyperGroup

DAILY = "A day's work"
TOPICS = {
    DAILY: "validate run status signals incidents explain rows repair override rollback",
    "Set up": "init suggest import backtest shadow adopt",
    "Write, audit and publish in steps": "write audit publish complete run-group publish-group settle",
    "Read": "wait changes gaps view ask questions",
    "Look": "history profile diff budget report serve metrics",
    "Decide": "discard dismiss reaudit recheck erase",
    "Repair and clean": "quarantine release feedback scorecard drill clean recipe schemas",
    "Steer the anomaly checks": "mute unmute mutes exclude include",
    "Keep up": "watch gc",
}


class ByTopic(TyperGroup):
    """Lists the commands under their topics, and before the options."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for topic, names in TOPICS.items():
            with formatter.section(topic):
                formatter.write_dl([(name.ljust(width), self._summary(name)) for name in names.split()])
        with formatter.section("Options, for every command"):
            formatter.write_dl(list(filter(None, (each.get_help_record(ctx) for each in self.get_params(ctx)))))

    def _summary(self, name: str) -> str:
        return (self.commands[name].help or "").partition("\n")[0]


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
