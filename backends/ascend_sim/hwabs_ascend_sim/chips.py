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
        planner: "vendor", or "tuned" for the same values, mostly in fewer cycles or less UB.
        tmp_bytes: The size of normalize's scratch. By default, what takes a tile in one pass.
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
        for field in ("tiles", "ub_size"):  # a NumPy integer would wrap in the tilings
            object.__setattr__(self, field, int(getattr(self, field)))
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


# The 910B has 192 KiB, of which the platform keeps 256 bytes.
_UB_SIZES = {"DAV_2201": 196352, "DAV_2002": 262144, "DAV_3510": 253952}
# benchmarks/ascend_timings.py fits these. The 310P has no timings, and takes the 910B's.
_LAUNCH_US = {"DAV_2201": 9.7, "DAV_2002": 9.7, "DAV_3510": 1.7}


def _chip(
    name: str, part: str, arch: str, cores: int, mhz: int, memory: int, gb_per_s: int
) -> AscendTarget:
    return AscendTarget(
        name=f"ascend_{name}",
        tiles=cores,
        ub_size=_UB_SIZES[arch],
        description=f"Ascend {part}",
        simulated=True,
        arch=arch,
        clock_mhz=mhz,
        memory_bytes=memory,
        bandwidth_gb_per_s=gb_per_s,
        launch_us=_LAUNCH_US[arch],
    )


# A bandwidth is the platform file's ddr_rate, read as bytes per cycle for each AI core.
PARTS_910B = (
    _chip("910b1", "910B1", "DAV_2201", cores=48, mhz=1850, memory=64 * _GIB, gb_per_s=1421),
    _chip("910b2", "910B2", "DAV_2201", cores=48, mhz=1800, memory=64 * _GIB, gb_per_s=1382),
    _chip("910b3", "910B3", "DAV_2201", cores=40, mhz=1800, memory=64 * _GIB, gb_per_s=1152),
    _chip("910b4", "910B4", "DAV_2201", cores=40, mhz=1500, memory=32 * _GIB, gb_per_s=960),
)
ASCEND_310P = _chip("310p", "310P3", "DAV_2002", cores=8, mhz=1060, memory=24 * 10**9, gb_per_s=144)
ASCEND_950 = _chip(
    "950", "950PR_9599", "DAV_3510", cores=72, mhz=1800, memory=128 * _GIB, gb_per_s=2009
)
TARGETS = (*PARTS_910B, ASCEND_310P, ASCEND_950)
