# The public names. `__init__.py` reads this file, and imports each name on first use.

from .calls.explanation import Explanation as Explanation
from .calls.profiling import profile as profile
from .conformance import conform as conform
from .dispatcher import dispatch as dispatch
from .errors import ArgumentError as ArgumentError
from .errors import CapacityError as CapacityError
from .errors import ConfigError as ConfigError
from .errors import HwabsError as HwabsError
from .errors import PluginError as PluginError
from .errors import UnknownNameError as UnknownNameError
from .errors import UnsupportedError as UnsupportedError
from .functions import embedding_pooling as embedding_pooling
from .functions import layer_norm as layer_norm
from .functions import norm_ce as norm_ce
from .functions import normalize as normalize
from .functions import pooling as pooling
from .functions import segsum as segsum
from .functions import sparse_embedding as sparse_embedding
from .hookspecs import hookimpl as hookimpl
from .kernels import Kernel as Kernel
from .ops.base import BaseOp as BaseOp
from .ops.case import Case as Case
from .planning import Plan as Plan
from .planning import Step as Step
from .protocols import Device as Device
from .protocols import Op as Op
from .protocols import Placement as Placement
from .protocols import Target as Target
from .queries import cycles as cycles
from .queries import explain as explain
from .queries import get_op as get_op
from .queries import list_ops as list_ops
from .queries import list_rewriters as list_rewriters
from .queries import list_targets as list_targets
from .queries import plan as plan
from .registry import register as register
from .registry import unregister as unregister
from .scope import get_target as get_target
from .scope import set_default_target as set_default_target
from .scope import use as use
from .specs import ArraySpec as ArraySpec
from .targets import TargetSpec as TargetSpec

__version__: str
