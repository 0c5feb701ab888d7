"""The figures of the vendor's cycle model.

From hicann/pypto 883e7dfb: framework/src/interface/operation/cycles.h and opcode.cpp, and
framework/include/tilefwk/data_type.h. The pipes of the arithmetic are inferred from its names.
"""

from typing import NamedTuple, TypeVar

T = TypeVar("T")

REPEAT_BYTES = 256
DEFAULT_LATENCY = 10
DEFAULT_PARALLELISM = 128
FIXED_CYCLES = {"NOP": 0, "SYNC_SRC": 1, "SYNC_DST": 1, "BAR.V": 18}


def _by_name(groups: dict[str, T]) -> dict[str, T]:
    return {name: value for names, value in groups.items() for name in names.split()}


ITEMSIZES = _by_name(
    {
        "INT64 UINT64 DOUBLE": 8,
        "INT32 UINT32 FP32": 4,
        "INT16 UINT16 FP16 BF16": 2,
        "INT8 UINT8 BOOL HF8 FP8 FP8E4M3 FP8E5M2 FP8E8M0": 1,
        "INT4 HF4 FP4_E2M1 FP4_E1M2 FP4_E2M1X2 FP4_E1M2X2": 1,
    }
)
# The integers and bool differ from the vendor's names in case alone.
NUMPY_DTYPES = {
    "float64": "DOUBLE",
    "float32": "FP32",
    "float16": "FP16",
    "bfloat16": "BF16",
    "float8_e4m3": "FP8E4M3",
    "float8_e4m3fn": "FP8E4M3",
    "float8_e5m2": "FP8E5M2",
    "float8_e8m0fnu": "FP8E8M0",
    "float4_e2m1fn": "FP4_E2M1",
}


class Entry(NamedTuple):
    """An instruction's pipe, and its figures by dtype. Most dtypes have none."""

    pipe: str
    latency: dict[str, int]
    parallelism: dict[str, int]


def _by_dtype(*figures: int) -> dict[str, int]:
    return dict(zip(("FP16", "FP32", "INT16", "INT32"), figures, strict=False))


_FULL_RATE = _by_dtype(128, 64, 128, 64)
_FLOAT_RATE = _by_dtype(128, 64)
_COPY_RATE = _by_dtype(64, 32, 64, 32)

INSTRUCTIONS = _by_name(
    {
        # The vendor's table lists FP32 twice for UB_ADD, and so has no FP16 latency.
        "UB_ADD": Entry("V", {"FP32": 6, "INT16": 4, "INT32": 4}, _FULL_RATE),
        "UB_SUB UB_ADDS UB_PAIRSUM": Entry("V", _by_dtype(6, 6, 4, 4), _FULL_RATE),
        "UB_MUL UB_MULS": Entry("V", _by_dtype(7, 7, 5, 5), _FULL_RATE),
        "UB_MAXIMUM UB_PAIRMAX": Entry("V", _by_dtype(4, 4, 4, 4), _FULL_RATE),
        "UB_DIV": Entry("V", _by_dtype(13, 13), _FLOAT_RATE),
        "UB_EXP": Entry("V", _by_dtype(12, 12), _by_dtype(32, 32)),
        "UB_SQRT": Entry("V", _by_dtype(13, 13), _by_dtype(32, 32)),
        "UB_RSQRT UB_RECIPROCAL": Entry("V", _by_dtype(5, 5), _FLOAT_RATE),
        "UB_ROWSUM UB_ROWEXPSUM UB_ROWEXPMAX": Entry("V", _by_dtype(23, 20), _FLOAT_RATE),
        "UB_ROWMAX": Entry("V", _by_dtype(9, 8), _FLOAT_RATE),
        "UB_MOV UB_EXPAND": Entry("V", _by_dtype(0, 0, 0, 0), _FULL_RATE),
        "UB_COMPACT": Entry("V", _by_dtype(0, 0, 0, 0), {}),
        "UB_COPY_IN": Entry("MTE2", _by_dtype(50, 50, 0, 0), _COPY_RATE),
        "UB_COPY_OUT": Entry("MTE3", _by_dtype(50, 50, 0, 0), _COPY_RATE),
        "L1_COPY_IN": Entry("MTE2", _by_dtype(200, 200, 0, 0), _COPY_RATE),
        "L0C_COPY_OUT": Entry("FIX", _by_dtype(200, 200, 0, 0), _COPY_RATE),
        "L1_TO_L0A L1_TO_L0B L1_TO_L0Bt": Entry("MTE1", _by_dtype(0, 0, 0, 0), _FULL_RATE),
        "CUBE_A_MUL_B CUBE_A_MUL_Bt CUBE_A_MULACC_B CUBE_A_MULACC_Bt": Entry(
            "M", _by_dtype(0, 0, 7, 7), _by_dtype(256, 128, 256, 128)
        ),
        "CAST VEC_DUP": Entry("V", {}, {}),
        "GATHER_IN_UB": Entry("MTE2", {}, {}),
        "SYNC_SRC SYNC_DST BAR.V BAR.M BAR.ALL UB_ALLOC L1_ALLOC": Entry("S", {}, {}),
    }
)
