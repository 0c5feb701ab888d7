"""Whether the installed JAX can do the fusions."""

import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib import import_module

from packaging.specifiers import SpecifierSet

import hwabs
from hwabs.text import cause_text

OLDEST_TESTED, NEWEST_TESTED = "0.10.0", "0.12.2"
_NEWEST_FOR_THIS_PYTHON = NEWEST_TESTED if sys.version_info >= (3, 12) else "0.10.2"


@cache
def require_jax() -> None:
    """Raise an error that says what to install, unless JAX is tested or passes a trial."""
    try:
        import jax
    except ImportError as error:
        message = f"fusing needs JAX ({error}); install it with: pip install 'hwabs[xla]'"
        raise hwabs.UnsupportedError(message) from error
    tested = SpecifierSet(f">={OLDEST_TESTED},<={NEWEST_TESTED}", prereleases=False)
    try:
        trial = import_module("hwabs_xla_cpu.fusion.trial")
        if jax.__version__ not in tested:
            # A new thread is outside whatever trace or mesh the caller is in.
            with ThreadPoolExecutor(1) as thread:
                thread.submit(trial.check_bindings).result()
    except Exception as error:
        raise hwabs.UnsupportedError(
            f"fusing does not work with JAX {jax.__version__} ({cause_text(error)}); "
            f"install a tested release with: pip install jax=={_NEWEST_FOR_THIS_PYTHON}"
        ) from error
