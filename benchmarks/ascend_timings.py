"""Fit the Ascend time model to some published timings, and check it on the rest.

Nothing here ran on a chip: the times are the publishers', and the estimates are the simulator's.

* add: mirror-cann/asc-devkit 82b89a15, examples/01_simd_cpp_api/05_best_practices, the READMEs of
  00_vector_compute/add_high_performance and 04_memory_access/bank_conflict_ub.
* exp and rms_norm: hicann/cann-bench d59d44ca, tasks/metadata/910b2.json and 950pr.json, with the
  shapes of tasks/level1/exp and tasks/level2/rms_norm (leading dimensions multiplied together).
"""

import statistics
from collections.abc import Iterator
from typing import Any, NamedTuple

import hwabs
from hwabs.planning import Plan, share
from hwabs_ascend_sim.affine import per_core
from hwabs_ascend_sim.estimate import Launch, make_plan
from hwabs_ascend_sim.program import FLOAT32, Program

ADD = hwabs.ArraySpec((8192, 8192), "float16")
ATLAS_A2: dict[str, Any] = {"name": "ascend_910b1"}
ADD_950: dict[str, Any] = {"name": "ascend_950", "clock_mhz": 1650, "bandwidth_gb_per_s": 1637}
# Chip, cores, elements in a tile, microseconds. These runs are single-buffered, as our kernels are.
SERIAL_ADDS = [
    (ATLAS_A2, 1, 4096, 6909.6),
    (ATLAS_A2, 48, 4096, 306.58),
    (ATLAS_A2, 48, 16384, 268.5),
    (ADD_950, 1, 4096, 8924.021),
    (ADD_950, 64, 4096, 310.489),
    (ADD_950, 64, 21760, 251.684),
]
# Double-buffered, and then also tuned for L2 and the UB banks, none of which the model knows.
TUNED_ADDS = [
    (ATLAS_A2, 48, 16384, 264.02),
    (ATLAS_A2, 48, 16384, 187.68),
    (ATLAS_A2, 48, 16256, 184.52),
    (ADD_950, 64, 21760, 247.665),
    (ADD_950, 64, 21760, 182.04),
]
# The vector pipe alone on Atlas A2, with no bank conflict: dtype, elements, adds, microseconds.
VECTOR_ADDS = [("float32", 4096, 1000, 47.8), ("float16", 16256, ADD.size / 48 / 16256, 6.954)]

# Rows, width, dtype, then microseconds on the 910B2 and the 950PR; None where there is no figure.
CHIPS = ("ascend_910b2", "ascend_950")
EXPS = [
    (1024, 1024, "float16", None, 3.75),
    (2048, 2048, "float32", 29.06, 16.25),
    (4096, 4096, "bfloat16", 58.922, 32.08),
    (8192, 8192, "float16", 143.202, 173.62),
    (8192, 8192, "float32", 354.187, 388.95),
    (1023, 1023, "bfloat16", None, 4.7),
    (1009, 1021, "float16", None, 4.6),
    (1537, 769, "float32", 16.5, 5.99),
]
RMS_NORMS = [
    (4096, 768, "float16", 21.16, 9.885),
    (4096, 1024, "float32", 31.9, 15.61),
    (4096, 2048, "bfloat16", 64.6, 17.06),
    (4096, 4096, "float16", 75.66, 30.04),
    (4096, 8192, "float32", 145.76, 170.84),
    (4092, 4097, "bfloat16", 81.26, 31.145),
    (4221, 1023, "float16", 26.58, 11.455),
    (8176, 2049, "float32", 132.02, 64.78),
    (8168, 4099, "bfloat16", 154.34, 67.08),
    (4191, 769, "float16", 24.56, 10.18),
    (3999, 2049, "float32", 69.0, 28.335),
    (4335, 4097, "bfloat16", 85.42, 32.62),
    (7063, 1021, "float16", 35.02, 15.53),
    (4037, 373, "float32", 24.82, 8.0),
    (2431, 67, "float16", None, 3.3),
    (231, 4096, "float32", 11.1, 5.83),
    (1022, 8192, "bfloat16", 30.4, 16.56),
    (1020, 4096, "float16", 24.34, 10.19),
    (104448, 128, "float32", 67.78, 47.89),
]
EXP_TILE = 8192


class Comparison(NamedTuple):
    group: str
    plan: Plan
    measured_us: float

    @property
    def ratio(self) -> float:
        return self.plan.seconds * 1e6 / self.measured_us

    @property
    def vendor_ratio(self) -> float:
        return self.plan.compute_cycles / self.plan.clock_hz * 1e6 / self.measured_us


def elementwise_plan(op: str, target: Any, x: hwabs.ArraySpec, tile: int) -> Plan:
    """`add` or `exp`, streamed through UB. It is only priced, so every tile is at address 0."""
    elements = per_core(share(x.size, target.tiles).tolist())
    program = Program(target.tiles)
    main = program.tensor("x", x)
    left, right = (program.allocate(name, tile, x.dtype) for name in ("left", "right"))
    for _, count in program.chunks(elements, tile):
        program.copy_in(left, main, count)
        if op == "add":
            program.copy_in(right, main, count)
            # A repeat holds twice as many float16 values as the float32 ones that `add` prices.
            program.add(left, left, right, count // 2)
        elif x.dtype == FLOAT32:
            program.exp(left, left, count)
        else:
            program.cast(right, left, count)
            program.exp(right, right, count)
            program.cast(left, right, count)
        program.copy_out(main, left, count)
    return make_plan(target, Launch(op, program, {}, elements, "elements"))


def _add(chip: dict[str, Any], cores: int, tile: int) -> Plan:
    fields = {field: value for field, value in chip.items() if field != "name"}
    return elementwise_plan("add", hwabs.get_target(chip["name"], tiles=cores, **fields), ADD, tile)


def _timed(table: list[Any], chip: str) -> list[tuple[hwabs.ArraySpec, float]]:
    """One chip's timings, the shortest first."""
    timed = [(hwabs.ArraySpec(row[:2], row[2]), row[3 + CHIPS.index(chip)]) for row in table]
    return sorted((pair for pair in timed if pair[1]), key=lambda pair: pair[1])


def fit() -> dict[str, float]:
    """The model's four fitted figures, from five timings."""
    clock_mhz = 1850
    vector = statistics.mean(
        us * clock_mhz / adds - hwabs.cycles("UB_ADD", [[elements]], dtype, target="ascend_910b1")
        for dtype, elements, adds, us in VECTOR_ADDS
    )
    chip, cores, tile, us = SERIAL_ADDS[0]
    plan = _add(chip, cores, tile)
    beyond_prices = us * clock_mhz - plan.steps[0].cycles - plan.compute_cycles
    figures = {"vector": vector, "copy": (beyond_prices / (ADD.size / tile) - vector) / 3}
    for name in CHIPS:
        x, us = _timed(EXPS, name)[0]
        plan = elementwise_plan("exp", hwabs.get_target(name), x, EXP_TILE)
        figures[name] = us - plan.steps[1].cycles / plan.clock_hz * 1e6
    return figures


def held_out() -> Iterator[Comparison]:
    """The timings that `fit` does not use, each with the model's plan."""
    for group, adds in (("add, serial", SERIAL_ADDS[1:]), ("add, hand-tuned", TUNED_ADDS)):
        for chip, cores, tile, us in adds:
            yield Comparison(group, _add(chip, cores, tile), us)
    for name in CHIPS:
        for x, us in _timed(EXPS, name)[1:]:
            plan = elementwise_plan("exp", hwabs.get_target(name), x, EXP_TILE)
            yield Comparison(f"exp, {name}", plan, us)
    for name in CHIPS:
        for x, us in _timed(RMS_NORMS, name):
            # normalize is our nearest kernel. The 910B has it for float16 but not for bfloat16.
            x = hwabs.ArraySpec(x.shape, "float32" if x.dtype == FLOAT32 else "float16")
            statistic = hwabs.ArraySpec(x.shape[:1], "float32")
            plan = hwabs.plan("normalize", x, statistic, statistic, target=name)
            if plan.fits:
                yield Comparison(f"rms_norm, {name}", plan, us)


def summary() -> list[str]:
    """A Markdown row for each group: estimated over measured time, and the vendor's likewise."""
    groups: dict[str, list[Comparison]] = {}
    for comparison in held_out():
        groups.setdefault(comparison.group, []).append(comparison)
    return [
        f"| {group} | {len(each)} | {_spread([one.ratio for one in each])} "
        f"| {_spread([one.vendor_ratio for one in each])} |"
        for group, each in groups.items()
    ]


def _spread(ratios: list[float]) -> str:
    return f"{statistics.geometric_mean(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def main() -> None:
    print("Fitted:", ", ".join(f"{name} {value:.1f}" for name, value in fit().items()))
    print("| timings | count | seconds / measured | compute_cycles alone / measured |")
    print(*summary(), sep="\n")


if __name__ == "__main__":
    main()
