"""Machine code on disk.

An entry lists the folders that its source came from, each with a digest of its Python files,
and loads only while they all still match. The cache is disposable: an entry that cannot be read
or written costs one compilation.
"""

import contextlib
import hashlib
import json
import os
import time
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from hwabs.errors import ArgumentError
from hwabs.files import replacing

MAX_ENTRIES = 2000
_STARTED = time.time()


def folder() -> Path:
    import platformdirs

    return Path(os.environ.get("HWABS_CACHE_DIR") or platformdirs.user_cache_dir("hwabs"))


def read(key: str) -> bytes | None:
    try:
        checksum, body = _path(key).read_bytes().split(b"\n", 1)
        if checksum.decode() != _digest(body):
            return None
        header, code = body.split(b"\n", 1)
        sources = json.loads(header)
        return code if all(_source_digest(name) == sources[name] for name in sources) else None
    except (OSError, ValueError):
        return None


def write(key: str, code: bytes, source_files: Iterable[str]) -> None:
    with contextlib.suppress(OSError, ArgumentError):
        files = [Path(name).resolve(strict=True) for name in source_files]
        sources = {str(file.parent): _source_digest(str(file.parent)) for file in files}
        if any(map(_edited_while_running, sources)):
            return
        body = json.dumps(sources).encode() + b"\n" + code
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(_path(key)) as temporary:
            temporary.write_bytes(_digest(body).encode() + b"\n" + body)
        entries = sorted(folder().glob("*.kernel"), key=lambda entry: entry.stat().st_mtime)
        for entry in entries[:-MAX_ENTRIES]:
            entry.unlink()


def _path(key: str) -> Path:
    return folder() / f"{_digest(key.encode())}.kernel"


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


@cache
def _source_digest(source_folder: str) -> str:
    files = sorted(Path(source_folder).glob("*.py"))
    return _digest(b"\0".join(file.read_bytes() for file in files))


def _edited_while_running(source_folder: str) -> bool:
    """If so, the code in memory may be older than the files that the entry would vouch for."""
    files = Path(source_folder).glob("*.py")
    return any(_STARTED <= file.stat().st_mtime <= time.time() for file in files)
