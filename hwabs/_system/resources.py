"""The cores and the memory that this process may use, in a container too.

Linux limits a container through control groups (cgroups). They nest, and the limit of each one
binds all those inside it. Version 1 has one tree for each resource, and version 2 one for all.
"""

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from hwabs._system.signals import preload

_PROCESS = Path("/proc/self")


def usable_cores() -> int:
    """The cores in this process's CPU affinity, or its CPU quota, rounded up, if that is less."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [cores or 1]
    for group in _groups("cpu"):
        version_1 = _numbers(group, "cpu.cfs_quota_us", "cpu.cfs_period_us")
        match version_1 or _numbers(group, "cpu.max"):
            case [quota, period]:
                limits.append(math.ceil(quota / period))
    return min(limits)


@cache
def usable_memory() -> int:
    """The bytes that this machine has, or the container's limit if that is less."""
    preload("psutil")
    import psutil

    limits = [int(psutil.virtual_memory().total)]
    for group in _groups("memory"):
        limits += _numbers(group, "memory.max") or _numbers(group, "memory.limit_in_bytes")
    return min(limits)


def _groups(resource: str) -> Iterator[Path]:
    """The folder of each group that holds this process and may limit the resource."""
    own = {
        name: Path(path)
        for names, path in re.findall(r"(?m)^\d+:([^:]*):(.*)", _text(_PROCESS / "cgroup"))
        for name in names.split(",")  # version 2 has the empty name
    }
    mounts = r"(?m)^\S+ \S+ \S+ (\S+) (\S+) .* - (cgroup2?) \S+ (\S+)"
    for root, mount, version, options in re.findall(mounts, _text(_PROCESS / "mountinfo")):
        name = "" if version == "cgroup2" else resource
        if name in own and name in ("", *options.split(",")):
            # A container often mounts its own group, and so sees nothing of those above it.
            with suppress(ValueError):  # or another group, which says nothing of this process
                inner = own[name].relative_to(_unescaped(root))
                if ".." not in inner.parts:
                    yield from (_unescaped(mount) / each for each in (inner, *inner.parents))


def _unescaped(path: str) -> Path:
    return Path(re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), path))


def _numbers(group: Path, *names: str) -> list[int]:
    """The positive numbers in the files. No limit is written as "max" or -1."""
    words = [word for name in names for word in _text(group / name).split()]
    return [int(word) for word in words if word.isdecimal() and int(word)]


def _text(file: Path) -> str:
    try:
        return os.fsdecode(file.read_bytes())
    except OSError:
        return ""
