# The public names, for type checkers. `__init__.py` imports each on first use.

from ._dispatch.current_target import get_target as get_target
from ._dispatch.current_target import set_default_target as set_default_target
from ._dispatch.current_target import use as use
from ._dispatch.dispatcher import dispatch as dispatch
from ._dispatch.explanation import Explanation as Explanation
from ._dispatch.introspection import cycles as cycles
from ._dispatch.introspection import explain as explain
from ._dispatch.introspection import get_op as get_op
from ._dispatch.introspection import list_ops as list_ops
from ._dispatch.introspection import list_rewriters as list_rewriters
from ._dispatch.introspection import list_targets as list_targets
from ._dispatch.introspection import plan as plan
from ._dispatch.profiling import profile as profile
from ._kernels import Kernel as Kernel
from ._plugins.registry import register as register
from ._plugins.registry import unregister as unregister
from ._plugins.snapshot import snapshot as snapshot
from ._schema.arrays import Floats as Floats
from ._schema.arrays import Integers as Integers
from ._schema.base import BaseOp as BaseOp
from ._schema.case import Case as Case
from ._specs import ArraySpec as ArraySpec
from .conformance import check as check
from .conformance import conform as conform
from .errors import ArgumentError as ArgumentError
from .errors import CapacityError as CapacityError
from .errors import ConfigError as ConfigError
from .errors import HwabsError as HwabsError
from .errors import PluginError as PluginError
from .errors import UnknownNameError as UnknownNameError
from .errors import UnsupportedError as UnsupportedError
from .hookspecs import hookimpl as hookimpl
from .ops import *  # noqa: F403
from .planning import Plan as Plan
from .planning import Step as Step
from .protocols import Device as Device
from .protocols import Op as Op
from .protocols import Placement as Placement
from .protocols import Target as Target
from .targets import TargetSpec as TargetSpec

__version__: str
