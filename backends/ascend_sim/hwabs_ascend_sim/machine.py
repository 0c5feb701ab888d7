"""Run a program with data, each core on a UB of its own that starts out poisoned."""

from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwabs import CapacityError, HwabsError, simd
from hwabs_ascend_sim.encoding import OPERANDS, encode
from hwabs_ascend_sim.program import Program, Space
from hwabs_ascend_sim.sizes import round_up

_HOST_ALIGNMENT = 64  # so that no vector of the host straddles two cache lines
_ARGUMENTS = (int, int, int, "int64", "int64", "int64", int, int, "int64")


class BufferOverrunError(HwabsError, IndexError):
    """An instruction reached outside one of its buffers, and was not carried out."""


class Machine:
    """A program loaded onto simulated cores. Several threads may run it at once."""

    def __init__(self, program: Program, ub_size: int) -> None:
        if (needed := sum(program.bytes_in(Space.UB).values())) > ub_size:
            raise CapacityError(
                f"the program allocates {needed} bytes of UB, and {ub_size} are available"
            )
        self._encoded = encode(program)
        self._execute = simd.native("hwabs_ascend_sim.executor:run_cores", *_ARGUMENTS)
        self._is_main = np.array([*(b.space is Space.MAIN for b in program.buffers), False])
        sizes = [
            0 if buffer.space is Space.MAIN else round_up(buffer.nbytes, _HOST_ALIGNMENT)
            for buffer in program.buffers
        ]
        *starts, self._local_bytes = accumulate(sizes, initial=0)
        self._offsets = np.array([*starts, 0])
        lines_bytes = self._encoded.lines[0].nbytes
        self._thread_bytes = round_up(self._local_bytes + lines_bytes, _HOST_ALIGNMENT)
        # Each byte of an operand passes through some ten instructions.
        self._work = 10 * sum(program.bytes_in(Space.MAIN).values())

    def run(self, *tensors: NDArray[Any]) -> None:
        """`tensors` are C-contiguous, and as the program declared them."""
        lines, steps, _ = self._encoded
        cores, line_count, _ = lines.shape
        threads = min(cores, simd.get_num_threads())
        memory = np.empty(threads * self._thread_bytes + _HOST_ALIGNMENT, np.uint8)
        first = round_up(memory.ctypes.data, _HOST_ALIGNMENT)
        bases = np.add.outer(first + np.arange(threads) * self._thread_bytes, self._offsets)
        bases[:, self._is_main] = [tensor.ctypes.data for tensor in tensors]
        faults = np.zeros(cores, np.int64)
        code = cores, line_count, lines, steps
        local = bases, len(self._offsets) - 1, self._local_bytes
        self._execute(threads, self._work // threads, threads, *code, *local, faults)
        if faults.any():
            core = int(faults.nonzero()[0][0])
            raise self._overrun(core, *divmod(int(faults[core]) - 1, OPERANDS))

    def _overrun(self, core: int, line: int, operand: int) -> BufferOverrunError:
        instruction = self._encoded.instructions[line]
        buffer = instruction.operands[operand].buffer
        return BufferOverrunError(
            f"{instruction.name} on core {core} overruns {buffer.name!r}, "
            f"which has {buffer.nbytes} bytes"
        )
