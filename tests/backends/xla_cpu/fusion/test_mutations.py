"""Change one thing in a matching program: the fused and the plain program must still agree."""

import os
import random
import re

import numpy as np
import pytest

import hwabs
from tests.backends.xla_cpu.fusion.support import ALL, CORPUS, COUNTS, assert_close, run_text

MUTANTS = int(os.environ.get("HWABS_MUTANTS", "10"))  # for each module
NAMES = [name for name in COUNTS if "dlrm" not in name and (COUNTS[name] != dict.fromkeys(ALL, 0))]
BINARY = ("add", "subtract", "multiply", "maximum", "minimum", "divide")


def choose(pattern, options):
    def mutate(text, rng):
        if not (places := list(re.finditer(pattern, text))):
            return text
        found = rng.choice(places)
        return text[: found.start(1)] + str(rng.choice(options(found))) + text[found.end(1) :]

    return mutate


def shifted_slices(found):
    start, stop = map(int, found[1].split(":"))
    return [f"{start + step}:{stop + step}" for step in (1, 2, -min(start, 1))]


def alike(found):
    """The values defined earlier in the computation with the type of this operand."""
    body = found.string[: found.string.rfind("\n", 0, found.start())].rpartition("{\n")[2]
    types = dict(re.findall(r"([%\w.-]+) = (\w+\[[\d,]*\])", body))
    return [name for name in types if types[name] == types.get(found[1])] or [found[1]]


MUTATIONS = [
    choose(r"direction=(\w\w)", lambda found: ["EQ", "NE", "GE", "GT", "LE", "LT"]),
    choose(r"constant\((-?\d+)\)", lambda found: [int(found[1]) + 1, int(found[1]) - 1, 0, 2]),
    choose(r"f32\[\] constant\((\w+)\)", lambda found: ["nan", "inf", "-0", "0.5", "1e-40"]),
    choose(r"dimensions=\{(\d|0,1)\}", lambda found: ["0", "1", "2", "0,2", "1,2"]),
    choose(r"\[(\d+:\d+)\]", shifted_slices),
    choose(rf" ({'|'.join(BINARY)})\(", lambda found: BINARY),
    choose(r" (and)\(", lambda found: ["or", "xor"]),
    choose(
        r"[( ]([%a-zA-Z][\w.-]*, [%a-zA-Z][\w.-]*)\)",
        lambda found: [", ".join(found[1].split(", ")[::-1])],
    ),
    *[choose(r"[( ]([%a-zA-Z][\w.-]*)[,)]", alike)] * 3,
]


def equal_sizes(text):
    """The same program with as many bags as slots and columns, where a wrong axis still fits."""
    if "slice(" in text:
        return text
    return re.sub(r"(?<=[\[,])[68](?=[\],}])", "5", text)


def hard_arguments(text, rng):
    entry = text[text.index("ENTRY") :]
    arguments = {}
    for kind, sizes, place in re.findall(r"(\w+)\[([\d,]+)\]\S* parameter\((\d+)\)", entry):
        shape = tuple(map(int, sizes.split(",")))
        if kind == "f32":
            # Sums of these are exact in any order, which matters to a mutant that divides by one.
            values = rng.integers(-999, 999, shape).astype(np.float32) / 64
            values[0, ..., 0], values[-1, ..., 1] = np.inf, np.nan
            values[..., 2][rng.random(shape[:-1]) < 0.2] = np.nan
        else:
            ids = [0, 0, 0, 1, 2, 3, 7, -1, -2, -20, -21, 18, 19, 20, 21, 199, 200, 2**32 + 3]
            values = rng.choice(ids, shape).astype(f"int{kind[1:]}")
            values[1], values[2, 1:] = 0, 0
        arguments[f"arg{place}"] = values
    return arguments


@pytest.mark.parametrize("name", NAMES)
def test_one_change_never_makes_them_disagree(name):
    rng = random.Random(name)
    original = equal_sizes((CORPUS / f"{name}.hlo").read_text())
    arguments = hard_arguments(original, np.random.default_rng(0))
    assert run_text(original, arguments)[0].fused
    seen, compared = {original}, 0
    for _ in range(20 * MUTANTS):
        mutant = rng.choice(MUTATIONS)(original, rng)
        if mutant in seen or compared == MUTANTS:
            continue
        seen.add(mutant)
        try:
            _, expected = run_text(mutant, arguments, disable=ALL)
        except hwabs.ArgumentError:  # the change broke the program's types
            continue
        print(*set(mutant.splitlines()) - set(original.splitlines()))  # shown on failure
        assert_close(run_text(mutant, arguments)[1], expected)
        compared += 1
    assert compared >= min(MUTANTS, 10)
