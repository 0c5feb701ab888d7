"""A simulator of the vector cores of Ascend chips: values, UB capacity and estimated cycles."""

from hwabs_ascend_sim.chips import AscendTarget
from hwabs_ascend_sim.scratch import normalize_tmp_size

__all__ = ["AscendTarget", "normalize_tmp_size"]
