"""One module for each family of ops, with a list named `WORKLOADS`. Every module here is read."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from benchmarks.workload import Workload


@cache
def workload_of(op: str) -> Workload:
    modules = [import_module(f"{__name__}.{found.name}") for found in iter_modules(__path__)]
    workloads = {workload.op: workload for module in modules for workload in module.WORKLOADS}
    return workloads.get(op, Workload(op))
