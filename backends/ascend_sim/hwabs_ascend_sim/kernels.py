"""The kernels as the dispatcher sees them: one program each, to be priced or to be run."""

from collections.abc import Callable
from typing import Any, NamedTuple

from hwabs import ArraySpec
from hwabs.planning import Plan
from hwabs_ascend_sim import norms
from hwabs_ascend_sim.chips import AscendTarget
from hwabs_ascend_sim.encoding import Encoded
from hwabs_ascend_sim.estimate import Launch, make_plan
from hwabs_ascend_sim.extreme_rows import load_norm
from hwabs_ascend_sim.machine import Machine
from hwabs_ascend_sim.segsum_tuned import tuned_segsum
from hwabs_ascend_sim.segsum_vendor import vendor_segsum


class _Kernel(NamedTuple):
    build: Callable[..., Launch]
    load: Callable[..., Callable[..., None]]

    def plan(self, target: AscendTarget, *specs: ArraySpec, **attrs: Any) -> Plan:
        return make_plan(target, self.build(target, *specs, **attrs))

    def prepare(
        self, target: AscendTarget, *specs: ArraySpec, plan: Plan, **attrs: Any
    ) -> Callable[..., None]:
        return self.load(plan.schedule.encoded(), target.ub_size, *specs, **attrs)


def _segsum(target: AscendTarget, x: ArraySpec) -> Launch:
    is_tuned = target.planner == "tuned" and x.size > 0
    return (tuned_segsum if is_tuned else vendor_segsum)(target, x)


def _load_segsum(encoded: Encoded, ub_size: int, x: ArraySpec) -> Callable[..., None]:
    return Machine(encoded, ub_size).run


segsum = _Kernel(_segsum, _load_segsum)
normalize = _Kernel(norms.normalize, load_norm)
layer_norm = _Kernel(norms.layer_norm, load_norm)
