"""Options and arguments that commands share. Plugins' commands may use them too."""

import ast
import functools
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import click
import numpy as np

import hwabs
from hwabs._plugins.registry import REGISTRY
from hwabs.dtypes import as_dtype
from hwabs.text import plain

Command = Callable[..., Any]


def parse_size(text: str) -> tuple[int, ...]:
    """`4096x768` as a shape."""
    parts = re.split("[xX\N{MULTIPLICATION SIGN}]", text)
    if not all(re.fullmatch(r"\s*[0-9](_?[0-9]){0,18}\s*", part) for part in parts):
        raise hwabs.ArgumentError(f"a size is whole numbers joined by x, as 4096x768; got {text!r}")
    return tuple(map(int, parts))


def parse_value(text: str) -> Any:
    """A number, true or false, or else the text itself."""
    text = text.strip()
    try:
        return ast.literal_eval(text.title() if text.lower() in ("true", "false") else text)
    except (ValueError, SyntaxError, TypeError):
        return text


def parse_settings(settings: Iterable[str]) -> dict[str, Any]:
    """`FIELD=VALUE` words as a mapping."""
    parsed = {}
    for setting in settings:
        field, equals, value = setting.partition("=")
        if not equals:
            raise hwabs.ArgumentError(f"expected NAME=VALUE, got {setting!r}")
        parsed[field.strip().replace("-", "_")] = parse_value(value)
    return parsed


def parse_targets(words: Iterable[str], settings: Iterable[str] = ()) -> list[hwabs.Target]:
    """Targets from names, lists with commas, and variants as they print: `ipu_mk2(tiles=4)`."""
    shared, targets = parse_settings(settings), []
    for word in words:
        for text in re.split(r",(?![^()]*\))", word):
            match = re.fullmatch(r"(.*)\((.+)\)\s*", text)
            own = parse_settings(match[2].split(",")) if match else {}
            targets.append(hwabs.get_target(match[1] if match else text, **{**shared, **own}))
    return targets or ([hwabs.get_target(**shared)] if shared else [])


def argument_specs(op_name: str, sizes: Sequence[str], dtype: Any) -> list[hwabs.ArraySpec]:
    """The op's arrays from SIZE or SIZE:DTYPE words, one for each array in order.

    The op's `per_row` arrays may be left out.
    """
    form = REGISTRY.table().form(op_name)
    if not 1 <= len(sizes) <= len(form.arrays):
        names = ", ".join(form.arrays)
        raise hwabs.ArgumentError(f"{op_name} takes sizes for {names}, got {len(sizes)} sizes")
    specs: list[hwabs.ArraySpec] = []
    for position, name in enumerate(form.arrays[: max(form.required, len(sizes))]):
        if position >= len(sizes) and name not in getattr(form.op, "per_row", ()):
            raise hwabs.ArgumentError(f"{op_name} needs a SIZE for {name} too")
        size, _, named = sizes[position].partition(":") if position < len(sizes) else ("", "", "")
        shape = parse_size(size) if position < len(sizes) else specs[0].shape[:-1]
        usual = usual_dtype(form.op, name, specs[0].dtype) if specs else dtype
        specs.append(hwabs.ArraySpec(shape, named or usual))
    return specs


def usual_dtype(op: Any, name: str, first: np.dtype[Any]) -> Any:
    needed = op.list_dtype(name, first) if hasattr(op, "list_dtype") else None
    if needed is not None:
        return needed
    return "int64" if name == "ids" else first


def _parsed(parse: Callable[[Any], Any]) -> Callable[[click.Context, click.Parameter, Any], Any]:
    def callback(ctx: click.Context, parameter: click.Parameter, value: Any) -> Any:
        try:
            return parse(value)
        except hwabs.HwabsError as error:
            raise click.BadParameter(plain(error)) from error

    return callback


def _parse_attributes(settings: Iterable[str]) -> dict[str, Any]:
    attributes = parse_settings(settings)
    if reserved := {"target", "out"} & set(attributes):
        raise hwabs.ArgumentError(f"{min(reserved)} is not an attribute of any op")
    return attributes


def _register_all(sources: Sequence[str]) -> None:
    for source in dict.fromkeys(sources):
        hwabs.register(source)


plugin_option = click.option(
    "--plugin",
    multiple=True,
    metavar="FILE_OR_MODULE",
    expose_value=False,
    is_eager=True,
    callback=_parsed(_register_all),
    help="Load a plugin that is not installed. May be repeated.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON instead.")
dtype_option = click.option(
    "--dtype",
    default="float32",
    show_default=True,
    metavar="DTYPE",
    callback=_parsed(as_dtype),
    help="The first array's dtype.",
)
attributes_option = click.option(
    "--attr",
    "attributes",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_parsed(_parse_attributes),
    help="An attribute of the op, such as eps=1e-6. May be repeated.",
)
sizes_argument = click.argument("sizes", nargs=-1, required=True, metavar="SIZE...")


def target_options(several: str) -> Callable[[Command], Command]:
    """--target, --set and --plugin. The command gets `targets`, empty if none was named.

    `several` tells the user what more than one target means for this command.
    """

    def decorate(command: Command) -> Command:
        @click.option(
            "--target",
            "-t",
            "names",
            multiple=True,
            metavar="NAME",
            help=f"A target, or a variant such as 'NAME(tiles=4)'. {several}",
        )
        @click.option(
            "--set",
            "settings",
            multiple=True,
            metavar="FIELD=VALUE",
            help="Change a field of each named target, or of the default one. May be repeated.",
        )
        @plugin_option
        @functools.wraps(command)
        def with_targets(names: Sequence[str], settings: Sequence[str], **others: Any) -> Any:
            return command(targets=parse_targets(names, settings), **others)

        return with_targets

    return decorate
