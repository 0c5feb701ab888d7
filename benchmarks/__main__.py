"""hwabs beside its peers. With no suite named, `ops` runs."""

import sys
from importlib import import_module

import click

SUITES = ("ops", "interfaces", "ipu_sim", "ascend_sim", "fusion")


class Suites(click.Group):
    """A suite is a module here with a click `command`, or with a `main()` if it has no options."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(SUITES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in SUITES:
            return None
        module = import_module(f"benchmarks.{cmd_name}")
        if hasattr(module, "main"):
            return click.Command(cmd_name, callback=module.main, help=module.__doc__)
        command: click.Command = module.command
        return command


if __name__ == "__main__":
    arguments = sys.argv[1:]
    if not arguments or (arguments[0].startswith("-") and arguments[0] != "--help"):
        arguments.insert(0, "ops")
    Suites(help=__doc__)(arguments, "python -m benchmarks")
