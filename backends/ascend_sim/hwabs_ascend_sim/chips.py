"""The chips. Their figures are from hicann/runtime 681ef761, src/platform/platform_config."""

import math
from numbers import Integral
from typing import Any

import attrs

import hwabs

ARCHITECTURES = ("DAV_2002", "DAV_2201", "DAV_3510", "DAV_5102")
# These normalise in vector registers, and so need no scratch in UB.
REGISTER_ARCHITECTURES = ("DAV_3510", "DAV_5102")
PLANNERS = ("vendor", "tuned")
MAX_CORES = 4096

_GIB = 1 << 30


def _must_be(wanted: str, test: Any) -> Any:
    def check(target: hwabs.TargetSpec, field: "attrs.Attribute[Any]", value: object) -> None:
        if value is None and field.default is None:
            return
        if value is None or isinstance(value, bool) or not test(value):
            raise hwabs.ArgumentError(
                f"{field.name} of target {target.name!r} must be {wanted}, got {value!r}"
            )

    return check


def _one_of(names: tuple[str, ...]) -> Any:
    return _must_be(" or ".join(map(repr, names)), names.__contains__)


_positive = _must_be("a positive number", lambda value: 0 < value < math.inf)
_duration = _must_be("0 or a positive number", lambda value: 0 <= value < math.inf)
_byte_count = _must_be("a whole number of bytes", lambda n: isinstance(n, Integral) and int(n) >= 0)


@attrs.frozen(kw_only=True)
class AscendTarget(hwabs.TargetSpec):
    """An Ascend chip as a tiling routine sees it: `tiles` vector cores of `ub_size` UB bytes.

    Attributes:
        arch: The vendor's name for the core's architecture.
        clock_mhz: The cores' clock.
        memory_bytes: The main memory, which holds a call's operands and results.
        bandwidth_gb_per_s: The rate to main memory, shared by all the cores.
        launch_us: The fixed cost of starting a kernel.
        planner: "vendor", or "tuned" for the same values in fewer cycles.
        tmp_bytes: A limit on normalize's scratch. By default it takes what it can use.
    """

    arch: str = attrs.field(validator=_one_of(ARCHITECTURES))
    clock_mhz: float = attrs.field(validator=_positive)
    memory_bytes: int = attrs.field(validator=_byte_count)
    bandwidth_gb_per_s: float = attrs.field(validator=_positive)
    launch_us: float = attrs.field(validator=_duration)
    planner: str = attrs.field(default="vendor", validator=_one_of(PLANNERS))
    tmp_bytes: int | None = attrs.field(default=None, validator=_byte_count)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.tiles > MAX_CORES or self.workers != 1:
            raise hwabs.ArgumentError(
                f"target {self.name!r} has up to {MAX_CORES} tiles of 1 worker each, "
                f"got tiles={self.tiles} and workers={self.workers}"
            )

    def lacks(self, op_name: str) -> str | None:
        if op_name != "segsum":
            return "the Ascend simulator has kernels for segsum, normalize and layer_norm only"
        if self.arch == "DAV_3510":
            return "segsum is for the 910B parts only: the 950's own kernel is not simulated"
        return "segsum is for the 910B parts only: the vendor has no kernel for this chip"


def _ascend_910b(part: int, cores: int, clock_mhz: int, gib: int, gb_per_s: int) -> AscendTarget:
    return AscendTarget(
        f"ascend_910b{part}",
        tiles=cores,
        ub_size=196352,  # 192 KiB, less 256 bytes that the platform keeps
        description=f"Ascend 910B{part}",
        simulated=True,
        arch="DAV_2201",
        clock_mhz=clock_mhz,
        memory_bytes=gib * _GIB,
        bandwidth_gb_per_s=gb_per_s,
        launch_us=9.7,
    )


# A bandwidth is the platform file's ddr_rate, read as bytes per cycle for each AI core.
# benchmarks/ascend_timings.py fits launch_us; the 310P has no timings, and takes the 910B's.
PARTS_910B = (
    _ascend_910b(1, cores=48, clock_mhz=1850, gib=64, gb_per_s=1421),
    _ascend_910b(2, cores=48, clock_mhz=1800, gib=64, gb_per_s=1382),
    _ascend_910b(3, cores=40, clock_mhz=1800, gib=64, gb_per_s=1152),
    _ascend_910b(4, cores=40, clock_mhz=1500, gib=32, gb_per_s=960),
)
ASCEND_310P = AscendTarget(
    "ascend_310p",
    tiles=8,
    ub_size=262144,
    description="Ascend 310P3",
    simulated=True,
    arch="DAV_2002",
    clock_mhz=1060,
    memory_bytes=24_000_000_000,
    bandwidth_gb_per_s=144,
    launch_us=9.7,
)
ASCEND_950 = AscendTarget(
    "ascend_950",
    tiles=72,
    ub_size=253952,
    description="Ascend 950PR_9599",
    simulated=True,
    arch="DAV_3510",
    clock_mhz=1800,
    memory_bytes=128 * _GIB,
    bandwidth_gb_per_s=2009,
    launch_us=1.7,
)
TARGETS = (*PARTS_910B, ASCEND_310P, ASCEND_950)
