"""The command line. Each command is a module here, imported only when it is run."""

from importlib import import_module
from traceback import extract_tb
from typing import Any

import click

import hwabs
from hwabs._kernels import load
from hwabs._plugins.built_in import COMMANDS
from hwabs._plugins.registry import REGISTRY
from hwabs.cli._printing import forgiving_output
from hwabs.cli._signals import cleaning_up_on_signals
from hwabs.cli.options import plugin_option
from hwabs.text import cause_text, did_you_mean, plain

__all__ = ["main"]


class BadInput(click.ClickException):
    exit_code = 2


class Commands(click.Group):
    def main(self, *args: Any, **kwargs: Any) -> Any:
        with cleaning_up_on_signals(), forgiving_output():
            return super().main(*args, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        try:
            offered = REGISTRY.table().commands
        except hwabs.ConfigError:  # help must work while the user mends the file
            offered = {}
        return list(dict.fromkeys([*COMMANDS, *offered]))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in COMMANDS:
            command: click.Command = import_module(f"hwabs.cli._commands.{cmd_name}").command
            return command
        offered = REGISTRY.table().commands
        if cmd_name not in offered:
            hint = did_you_mean(cmd_name, self.list_commands(ctx))
            ctx.fail(f"no such command {cmd_name!r}. {hint}")
        return _plugin_command(cmd_name, *offered[cmd_name])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, click.Abort):
            raise
        except Exception as error:
            if ctx.params["traceback"]:
                raise
            raise BadInput(plain(_message(error))) from error


def _message(error: Exception) -> str:
    if isinstance(error, hwabs.HwabsError | MemoryError):
        return cause_text(error)
    place = extract_tb(error.__traceback__)[-1]  # most often in a plugin's kernel or planner
    return (
        f"{cause_text(error)} (in {place.name}, {place.filename}:{place.lineno}; "
        "`hwabs --traceback ...` shows more)"
    )


def _plugin_command(name: str, plugin: str, offered: Any) -> click.Command:
    """The plugin's command, or one that says why it is broken, so that the others still list."""
    try:
        command = load(offered)
        if isinstance(command, click.Command):
            return command
        cause = f"it must be a click command, got {command!r}"
    except hwabs.PluginError as error:
        cause = str(error)

    def refuse(**_: Any) -> None:
        raise hwabs.PluginError(f"command {name!r} of plugin {plugin!r} is broken: {cause}")

    settings = {"ignore_unknown_options": True, "allow_extra_args": True}
    return click.Command(name, settings, refuse, help=plain(f"Broken: {cause}"))


@click.group("hwabs", cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(hwabs.__version__, message="hwabs %(version)s")
@plugin_option
@click.option("--traceback", is_flag=True, help="Show where an error was raised.")
def main(traceback: bool) -> None:
    """Run, check and plan ops on any hardware backend.

    Sizes are written 4096x768. The exit status is 0 on success, 1 for a failed check, and 2 for
    bad usage or input.
    """
