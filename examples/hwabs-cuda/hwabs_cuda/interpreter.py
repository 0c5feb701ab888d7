"""Triton's interpreter, for one launch at a time.

Triton's own switch, TRITON_INTERPRET, holds for the whole process. It would put `cuda` and
torch.compile under the interpreter too, and comes too late if Triton has been imported.
"""

import threading
from contextlib import ExitStack
from functools import cache
from typing import Any
from unittest.mock import patch

import numpy as np
import triton.language as tl
from numpy.typing import NDArray
from triton.language.extra import libdevice
from triton.runtime import interpreter
from triton.runtime.jit import JITFunction

from hwabs.dtypes import as_dtype

# The interpreter keeps the program's id in a global, and swaps triton.language's functions.
_one_launch = threading.Lock()


def interpret(kernel: Any, programs: int, *arrays: Any, **arguments: Any) -> None:
    with _one_launch, np.errstate(all="ignore"), ExitStack() as undo:
        undo.enter_context(patch.object(JITFunction, "__call__", _call_nested))
        undo.enter_context(patch.multiple(libdevice, exp=_exp, fast_expf=_exp))
        undo.enter_context(patch.object(interpreter, "_convert_float", _convert_bfloat16))
        # Triton's own library, tl.sum and the like, reaches the language by another module.
        undo.callback(interpreter._patch_lang(tl.sum.fn).restore)
        _interpreted(kernel.fn)[(programs,)](*arrays, **arguments)


def _exp(x: Any) -> Any:
    """NVIDIA's own routines exist only on the card."""
    return tl.exp(x)


def _convert_bfloat16(values: NDArray[Any], source: Any, *_: object) -> NDArray[Any]:
    """To or from float32, as a card does it. The interpreter truncates, and garbles subnormals."""
    if source == tl.bfloat16:
        return values.view(as_dtype("bfloat16")).astype(np.float32)
    return values.astype(as_dtype("bfloat16"))


def _call_nested(function: Any, *args: Any, **kwargs: Any) -> Any:
    return _interpreted(function.fn).rewrite()(*args, **kwargs)


@cache
def _interpreted(function: Any) -> Any:
    return interpreter.InterpretedFunction(function)
