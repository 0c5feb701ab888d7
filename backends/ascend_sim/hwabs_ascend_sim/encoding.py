"""A program as tables of integers, for `executor` to interpret.

Each instruction is a line of LINE words. The lines are the first core's, and patches turn them into
any other's. A word that depends on loop counters holds its value for their first trips, and a
loop's end adds that loop's step to it, so no address is ever worked out from counters.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hwabs_ascend_sim.affine import Affine, Index, PerCore, as_affine, on_core
from hwabs_ascend_sim.program import Buffer, Instruction, Loop, Program, Scalar

LOOP, END, COPY, FILL, ADDS, ADD, SUB, MUL, DIV, SQRT, EXP, ROW_SUM, EXPAND, READ, CAST = range(15)
_OPCODES = {
    **dict.fromkeys(("copy_in", "copy_out", "move"), COPY),
    "fill": FILL,
    "adds": ADDS,
    "add": ADD,
    "sub": SUB,
    "mul": MUL,
    "div": DIV,
    "sqrt": SQRT,
    "exp": EXP,
    "row_sum": ROW_SUM,
    "expand": EXPAND,
    "scalar_read": READ,
    "cast": CAST,
}
FLOAT32, FLOAT16, BFLOAT16 = range(3)
_FORMATS = {"float32": FLOAT32, "float16": FLOAT16, "bfloat16": BFLOAT16}

OPERANDS = 3
# The elements in a row, or a loop's trips.
COUNT = 0
# These have a word for each operand. All but BUFFER and FORMAT are in bytes: where it starts, from
# one row to the next, for each counted element, and how far into the buffer a first row may end.
OFFSET, BUFFER, FORMAT, PITCH, ITEMSIZE, LIMIT = range(1, 1 + 6 * OPERANDS, OPERANDS)
OPCODE, ROWS, USES_REGISTER, CONSTANT, TIES_AWAY = range(LIMIT + OPERANDS, LIMIT + OPERANDS + 5)
# For LOOP and END: the line of the other, where the loop's steps start, and the trip that it is on.
PARTNER, STEPS, TRIP = range(TIES_AWAY + 1, TIES_AWAY + 4)
LINE = TRIP + 1
# A loop's steps are (word, step) pairs, up to this.
NO_WORD = -1


class Encoded(NamedTuple):
    """A patch is (word, figure, factor): a core adds the factor times its own figure to the word.

    Hundreds of words differ between cores, but they follow a few figures, such as the first row.
    """

    lines: NDArray[np.int64]  # [line, word]
    steps: NDArray[np.int64]
    patches: NDArray[np.int64]  # up to one whose word is NO_WORD
    figures: NDArray[np.int64]  # [core, figure]
    names: dict[int, str]  # of the instructions, by line
    buffers: tuple[Buffer, ...]


def encode(program: Program) -> Encoded:
    encoder = _Encoder({buffer: number for number, buffer in enumerate(program.buffers)})
    encoder.add(program.body)
    lines = np.zeros((len(encoder.lines), LINE), np.int64)
    varying = {}
    for line, words in enumerate(encoder.lines):
        for word, value in words.items():
            start = as_affine(value).start
            lines[line, word] = on_core(start, 0)
            if isinstance(start, np.ndarray):
                varying[line * LINE + word] = start.astype(np.int64)
    steps, patches = np.array(encoder.steps, np.int64), _patches(varying, program.cores)
    return Encoded(lines, steps, *patches, encoder.names, tuple(program.buffers))


def _patches(
    varying: dict[int, NDArray[np.int64]], cores: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The patches that give each core its value of these words, and the figures that they need."""
    patches: list[int] = []
    figures: dict[bytes, int] = {}
    for word, values in varying.items():
        differences = values - values[0]
        if factor := np.gcd.reduce(differences):
            figure = figures.setdefault((differences // factor).tobytes(), len(figures))
            patches += word, figure, factor
    by_figure = np.frombuffer(b"".join(figures), np.int64).reshape(len(figures), cores)
    return np.array([*patches, NO_WORD], np.int64), by_figure.T.copy()


class _Encoder:
    def __init__(self, buffer_numbers: dict[Buffer, int]) -> None:
        self.buffer_numbers = buffer_numbers
        self.lines: list[dict[int, Index]] = []
        self.steps: list[int] = []
        self.names: dict[int, str] = {}

    def add(self, body: list[Instruction | Loop], depth: int = 0) -> None:
        for item in body:
            if isinstance(item, Loop):
                self._add_loop(item, depth)
            elif item.operands:  # the executor works in order, and so needs no barrier or sync
                self.names[len(self.lines)] = item.name
                self.lines.append(self._words(item))

    def _add_loop(self, loop: Loop, depth: int) -> None:
        first = len(self.lines)
        self.lines.append({OPCODE: LOOP, COUNT: loop.trips})
        self.add(loop.body, depth + 1)
        end = self.lines[first][PARTNER] = len(self.lines)
        self.lines.append({OPCODE: END, PARTNER: first, STEPS: len(self.steps)})
        for line in range(first + 1, end):
            for word, value in self.lines[line].items():
                if isinstance(value, Affine) and depth in value.steps:
                    self.steps += line * LINE + word, value.steps[depth]
        self.steps.append(NO_WORD)

    def _words(self, instruction: Instruction) -> dict[int, Index]:
        opcode, rows, scalar = _OPCODES[instruction.name], instruction.rows, instruction.scalar
        words: dict[int, Index] = {OPCODE: opcode, COUNT: instruction.count, ROWS: rows}
        words[TIES_AWAY] = instruction.ties_away
        if scalar is Scalar.REGISTER:
            words[USES_REGISTER] = True
        else:
            words[CONSTANT] = int(np.float64(scalar).view(np.int64))
        for position, view in enumerate(instruction.operands):
            itemsize = view.dtype.itemsize
            pitch = view.pitch * itemsize
            is_one_per_row = (opcode, position) in ((ROW_SUM, 0), (EXPAND, 1))
            later_rows: PerCore = (rows if is_one_per_row else rows - 1) * pitch
            words[OFFSET + position] = view.offset * itemsize
            words[BUFFER + position] = self.buffer_numbers[view.buffer]
            words[FORMAT + position] = _FORMATS[view.dtype.name]
            words[PITCH + position] = pitch
            words[ITEMSIZE + position] = 0 if is_one_per_row else itemsize
            words[LIMIT + position] = view.buffer.nbytes - later_rows
        return words
