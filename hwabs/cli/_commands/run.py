import sys
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from os.path import lexists
from pathlib import Path
from typing import Any

import click
import numpy as np

import hwabs
from hwabs._schema.sample_calls import usual_dtype
from hwabs._schema.schema import Schema
from hwabs.cli import options
from hwabs.cli.output import print_json, print_text
from hwabs.dtypes import as_dtype, is_float
from hwabs.files._array_files import SUFFIXES, load_arrays, output_suffix, save_arrays, suffix_of
from hwabs.files._streams import is_standard_output
from hwabs.protocols import Array
from hwabs.targets import label
from hwabs.text import did_you_mean


@click.command("run")
@click.argument("op")
@click.argument("inputs", nargs=-1, required=True, metavar="INPUT...")
@click.option("--output", "-o", metavar="FILE", help="Save the results instead of printing them.")
@click.option("--dtype", metavar="DTYPE", help="Convert the first array and its like to this.")
@options.attributes_option
@options.target_options("Several are tried in order.")
@options.json_option
def command(
    op: str,
    inputs: tuple[str, ...],
    output: str | None,
    dtype: str | None,
    attributes: dict[str, Any],
    targets: list[hwabs.Target],
    as_json: bool,
) -> None:
    """Run an op on .npy, .npz or .safetensors files.

    Each INPUT is the op's next array: FILE, or FILE:KEY for one array of many. NAME= in front
    names the argument. A file whose keys are the op's own argument names gives them all.

    \b
      hwabs run layer_norm x.npy scale.npy bias.npy -o y.npy
      hwabs run norm_ce inputs.npz --attr eps=1e-6 -o results.npz
      hwabs run sparse_embedding model.safetensors:wte.weight ids=ids.npy
    """
    schema = options.op_named(op, targets)
    if output is not None:
        output_suffix(output)  # a wrong one is refused before the work is done
    arrays = _read_inputs(schema, inputs)
    if dtype is not None:
        arrays = _converted(schema, arrays, as_dtype(dtype))
    with hwabs.profile() as calls:
        results = _by_name(
            hwabs.dispatch(schema.full_name, target=targets or None, **arrays, **attributes)
        )
    if output is not None:
        save_arrays(output, results)
    # A report after the arrays would spoil them for whatever reads that stream.
    with redirect_stdout(sys.stderr if output and is_standard_output(Path(output)) else sys.stdout):
        _report(calls[-1], results, output, as_json)


def _read_inputs(schema: Schema, inputs: Sequence[str]) -> dict[str, Array]:
    arrays: dict[str, Array] = {}
    for word in inputs:
        free = [name for name in schema.arrays if name not in arrays]
        for name, array in _read_input(schema, word, free).items():
            if name in arrays:
                raise hwabs.ArgumentError(f"{name} is given twice, the second time by {word}")
            arrays[name] = array
    return arrays


def _read_input(schema: Schema, word: str, free: list[str]) -> Mapping[str, Array]:
    name, path, key = _split(word)
    file = load_arrays(path)
    if name is not None and name not in schema.arrays:
        hint = did_you_mean(name, schema.arrays)
        raise hwabs.ArgumentError(f"{schema.op.name} has no array {name!r}. {hint}")
    has_own_names = suffix_of(path) != ".npy" and not set(schema.arrays).isdisjoint(file)
    if name is None and key is None and has_own_names:
        if unknown := [key for key in file if key not in schema.arrays]:  # a `gamma` would be lost
            raise hwabs.ArgumentError(
                f"{path} holds {unknown[0]!r}, which {schema.op.name} does not take. "
                f"{did_you_mean(unknown[0], schema.arrays)} Or pick each array as NAME=FILE:KEY"
            )
        return file
    if name is None and not free:
        raise hwabs.ArgumentError(f"{schema.op.name} has no array left for {word}")
    name = name or free[0]
    key = key or (next(iter(file)) if len(file) == 1 else name)
    if key not in file:
        hint = did_you_mean(key, file)
        raise hwabs.ArgumentError(f"{path} has no array {key!r}; pick one as FILE:KEY. {hint}")
    return {name: file[key]}


def _split(word: str) -> tuple[str | None, str, str | None]:
    """`NAME=FILE:KEY`, of which only FILE is needed. A real file's name is never split."""
    name, equals, rest = word.partition("=")
    is_named = equals and name.isidentifier() and not lexists(word)
    rest = rest if is_named else word
    path, colon, key = rest.rpartition(":")
    has_key = colon and path.lower().endswith(SUFFIXES) and not lexists(rest)
    return name if is_named else None, path if has_key else rest, key if has_key else None


def _converted(schema: Schema, arrays: dict[str, Array], dtype: np.dtype[Any]) -> dict[str, Array]:
    """Float arrays, and the first whatever it holds, each in the dtype that it then needs."""
    converted = dict(arrays)
    for name, array in arrays.items():
        needed = usual_dtype(schema, name, dtype)
        if name == schema.arrays[0] or (is_float(array.dtype) and is_float(needed)):
            converted[name] = _cast(name, array, needed)
    return converted


def _cast(name: str, array: Array, dtype: Any) -> Array:
    if not (is_float(array.dtype) or array.dtype.kind in "biu"):
        raise hwabs.ArgumentError(f"{name} must hold real numbers, got {array.dtype}")
    with np.errstate(over="ignore"):
        cast = array.astype(dtype)
    if (np.isinf(cast) > np.isinf(array)).any():
        raise hwabs.ArgumentError(f"{name} has values that are too large for {dtype}")
    return cast


def _by_name(results: Any) -> dict[str, Array]:
    if not isinstance(results, tuple):
        return {"y": results}
    names = getattr(results, "_fields", [f"out{n}" for n in range(len(results))])
    return dict(zip(names, results, strict=True))


def _report(call: Any, results: dict[str, Array], output: str | None, as_json: bool) -> None:
    if as_json:
        described = {n: {"shape": a.shape, "dtype": str(a.dtype)} for n, a in results.items()}
        print_json(
            {"op": call.op, "target": label(call.target), "output": output, "results": described}
        )
        return
    print_text(f"{call.op} on {label(call.target)}" + (f", saved in {output}" if output else ""))
    for name, array in results.items():
        print_text(f"{name}: {hwabs.ArraySpec.of(array)}" + ("" if output else f"\n{array}"))
