"""Small pieces of messages."""

import re
from collections.abc import Iterable

from hwabs._system.signals import preload
from hwabs.errors import HwabsError

__all__ = ["bytes_text", "cause_text", "did_you_mean", "plain", "seconds_text", "size_text"]

# Control characters but tab and newline, bidirectional overrides, and what XML or UTF-8 refuse.
_UNPRINTABLE = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"


def plain(text: object) -> str:
    """`text` with its control characters spelt out, so that it cannot drive a terminal."""
    return re.sub(_UNPRINTABLE, lambda match: ascii(match[0])[1:-1], str(text))


def size_text(shape: Iterable[int]) -> str:
    """A shape as the command line writes it: `4096x768`."""
    return "x".join(map(str, shape)) or "scalar"


def bytes_text(count: float) -> str:
    """A byte count in binary units: `624 KiB`."""
    for unit in ("B", "KiB", "MiB", "GiB", "TiB", "PiB"):
        if count < 1024:
            return f"{count:.4g} {unit}"
        count /= 1024
    return f"{count:.4g} EiB"


def seconds_text(seconds: float) -> str:
    """Three significant digits in the unit that suits: `13.6 µs`."""
    rounded = float(f"{seconds:.3g}")
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)):
        if rounded >= size:
            return f"{rounded / size:g} {unit}"
    return f"{rounded / 1e-9:g} ns"


def either(words: Iterable[object]) -> str:
    """`a, b or c`."""
    *rest, last = map(str, words)
    return f"{', '.join(rest)} or {last}" if rest else last


def did_you_mean(name: str, names: Iterable[str]) -> str:
    """A sentence that gives the names nearest to a wrong one, or all of them if none is near."""
    preload("difflib")
    from difflib import get_close_matches

    names = list(names)
    if nearest := get_close_matches(name.lower(), names):
        return f"Did you mean {either(map(repr, nearest))}?"
    return f"Choose from {either(map(repr, names))}." if names else "There are none."


def looks_misspelt(name: str, names: Iterable[str]) -> bool:
    """Whether an unknown name is too near a known one to be meant as another."""
    preload("difflib")
    from difflib import get_close_matches

    return bool(get_close_matches(name, list(names), cutoff=0.8))


def cause_text(error: BaseException) -> str:
    """An exception in one phrase, with its type unless it is one of ours."""
    return str(error) if isinstance(error, HwabsError) else f"{type(error).__name__}: {error}"
