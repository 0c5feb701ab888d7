"""Whether the installed JAX can do the fusions."""

from functools import cache
from importlib import import_module

import hwabs
from hwabs.text import cause_text

TESTED_JAX = "0.10.2"


@cache
def require_jax() -> None:
    """Raise an error that says what to install, unless a trial rewrite works."""
    try:
        import jax
    except ImportError as error:
        message = f"fusing needs JAX ({error}); install it with: pip install 'hwabs[xla]'"
        raise hwabs.UnsupportedError(message) from error
    try:
        api = import_module("hwabs_xla_cpu.fusion.jaxlib_api")
        import_module("hwabs_xla_cpu.fusion.primitive")
        if jax.__version__ != TESTED_JAX:
            api.check_bindings()
    except Exception as error:
        raise hwabs.UnsupportedError(
            f"fusing does not work with JAX {jax.__version__} ({cause_text(error)}); "
            f"install the tested release with: pip install jax=={TESTED_JAX}"
        ) from error
