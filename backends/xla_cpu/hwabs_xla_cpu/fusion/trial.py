"""A trial of all that the fusions ask of JAX, for releases that hwabs was not tested with."""

from typing import Any

import jax
import numpy as np

from hwabs_xla_cpu.fusion import jaxlib_api
from hwabs_xla_cpu.fusion.primitive import fused_jit
from hwabs_xla_cpu.fusion.programs import Program
from hwabs_xla_cpu.fusion.report import Report
from hwabs_xla_cpu.fusion.selection import BUILT_IN, choose

_TABLE = np.arange(8, dtype=np.float32).reshape(4, 2)
_IDS = np.array([[1, 2, 0], [3, 3, 1]], np.int32)
_SUMS = [[6, 9], [14, 17]]


def check_bindings() -> None:
    """Fuse an embedding bag, from Python and from HLO, and have XLA call its handler each time."""
    selection = choose(BUILT_IN)
    with jax.default_device("cpu"), jax.disable_jit(False):
        fused = fused_jit(_bag, selection, {})
        _check(fused.report(_TABLE, _IDS), fused(_TABLE, _IDS))
        text = jax.jit(_bag).lower(_TABLE, _IDS).as_text(dialect="hlo")
    with jaxlib_api.context():
        program = Program(text, "the trial program")
        _check(program.rewrite(selection), program.run({"arg0": _TABLE, "arg1": _IDS})["out0"])


def _bag(table: Any, ids: Any) -> Any:
    return table[ids].sum(1)


def _check(report: Report, result: Any) -> None:
    if not report.fused:
        raise RuntimeError("a trial program was not fused")
    if result.tolist() != _SUMS:
        raise RuntimeError(f"a trial program gave {result.tolist()}, not {_SUMS}")
