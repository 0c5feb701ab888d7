"""Run a program with data, each core on a UB of its own that starts out poisoned."""

from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwabs import CapacityError, HwabsError, simd
from hwabs_ascend_sim.encoding import BUFFER, OPERANDS, Encoded, encode
from hwabs_ascend_sim.program import Program, Space
from hwabs_ascend_sim.sizes import round_up

_HOST_ALIGNMENT = 64  # so that no vector of the host straddles two cache lines
_ARGUMENTS = (int, int, int, *["int64"] * 4, int, "int64", int, int, "int64")


class BufferOverrunError(HwabsError, IndexError):
    """An instruction reached outside one of its buffers, and was not carried out."""


class Executable:
    """A plan's program. Its encoding, which is far smaller, takes its place once it is needed."""

    def __init__(self, program: Program) -> None:
        self._form: Program | Encoded = program

    def encoded(self) -> Encoded:
        form = self._form
        if isinstance(form, Program):
            form = self._form = encode(form)
        return form


class Machine:
    """A program loaded onto simulated cores. Several threads may run it at once.

    A `wide` machine holds every element in twice its bytes, and so computes in float64.
    """

    def __init__(self, encoded: Encoded, ub_size: int, *, wide: bool = False) -> None:
        buffers = encoded.buffers
        if (needed := sum(each.nbytes for each in buffers if each.space is Space.UB)) > ub_size:
            raise CapacityError(
                f"the program allocates {needed} bytes of UB, and {ub_size} are available"
            )
        self._encoded = encoded
        self._real = np.empty(0, np.float64 if wide else np.float32)
        self._execute = simd.native(
            "hwabs_ascend_sim.executor:run_cores", *_ARGUMENTS, self._real.dtype
        )
        self._is_main = np.array([*(each.space is Space.MAIN for each in buffers), False])
        stretch = 2 if wide else 1
        sizes = [
            0 if each.space is Space.MAIN else round_up(each.nbytes * stretch, _HOST_ALIGNMENT)
            for each in buffers
        ]
        *starts, self._local_bytes = accumulate(sizes, initial=0)
        self._offsets = np.array([*starts, 0])
        self._thread_bytes = round_up(self._local_bytes + encoded.lines.nbytes, _HOST_ALIGNMENT)
        # Each byte of an operand passes through some ten instructions.
        self._work = 10 * sum(each.nbytes for each in buffers if each.space is Space.MAIN)

    def run(self, *tensors: NDArray[Any]) -> None:
        """`tensors` are C-contiguous, and as the program declared them, or else twice as wide."""
        lines, steps, patches, figures, *_ = self._encoded
        cores, figure_count = figures.shape
        threads = min(cores, simd.get_num_threads())
        memory = np.empty(threads * self._thread_bytes + _HOST_ALIGNMENT, np.uint8)
        first = round_up(memory.ctypes.data, _HOST_ALIGNMENT)
        bases = np.add.outer(first + np.arange(threads) * self._thread_bytes, self._offsets)
        bases[:, self._is_main] = [tensor.ctypes.data for tensor in tensors]
        faults = np.zeros(cores, np.int64)
        code = cores, len(lines), lines, steps, patches, figures, figure_count
        local = bases, len(self._offsets) - 1, self._local_bytes
        self._execute(threads, self._work // threads, threads, *code, *local, faults, self._real)
        if faults.any():
            core = int(faults.nonzero()[0][0])
            raise self._overrun(core, *divmod(int(faults[core]) - 1, OPERANDS))

    def _overrun(self, core: int, line: int, operand: int) -> BufferOverrunError:
        buffer = self._encoded.buffers[self._encoded.lines[line, BUFFER + operand]]
        return BufferOverrunError(
            f"{self._encoded.names[line]} on core {core} overruns {buffer.name!r}, "
            f"which has {buffer.nbytes} bytes"
        )
