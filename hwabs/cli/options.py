"""Options and arguments that commands share. Plugins' commands may use them too."""

import ast
import functools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import click

import hwabs
from hwabs._dispatch.current_op import find_op
from hwabs._plugins.registry import REGISTRY
from hwabs._schema.sample_calls import specs_from_axes, specs_from_shapes
from hwabs._schema.schema import Schema
from hwabs.dtypes import as_dtype
from hwabs.text import plain

__all__ = [
    "argument_specs",
    "attributes_option",
    "dtype_option",
    "json_option",
    "parse_size",
    "plugin_option",
    "sizes_argument",
    "target_options",
]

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


def op_named(name: str, targets: Sequence[hwabs.Target]) -> Schema:
    return find_op(REGISTRY.table(), name, targets or None)


def argument_specs(
    op_name: str, sizes: Sequence[str], dtype: Any, attributes: Mapping[str, Any] | None = None
) -> list[hwabs.ArraySpec]:
    """An op's arrays from a SIZE or SIZE:DTYPE for each in order, or from AXIS=LENGTH words.

    An array whose axes the earlier ones settle may be left out, and so may an axis that has a
    usual length.
    """
    schema, leading = op_named(op_name, ()), as_dtype(dtype)
    if any("=" in size for size in sizes) or not sizes:
        return specs_from_axes(schema, _axis_sizes(sizes), leading, attributes or {})
    if len(sizes) > len(schema.arrays):
        names = ", ".join(schema.arrays)
        raise hwabs.ArgumentError(
            f"{schema.op.name} takes sizes for {names}, got {len(sizes)} sizes"
        )
    given = [(parse_size(shape), named) for shape, _, named in (s.partition(":") for s in sizes)]
    return specs_from_shapes(schema, given, leading, attributes or {})


def _axis_sizes(words: Sequence[str]) -> dict[str, tuple[int, ...]]:
    sizes: dict[str, tuple[int, ...]] = {}
    for axis, equals, length in (map(str.strip, word.partition("=")) for word in words):
        if not equals:
            raise hwabs.ArgumentError(
                f"give either AXIS=LENGTH words or sizes such as {axis}, not both"
            )
        if axis in sizes:
            raise hwabs.ArgumentError(f"the axis {axis} is given twice")
        sizes[axis] = parse_size(length) if length else ()
    return sizes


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
    help="The dtype of the first float array.",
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
