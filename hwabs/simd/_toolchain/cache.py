"""Machine code on disk.

An entry lists the folders that its source came from, each with a digest of its Python files,
and loads only while they all still match. The cache is disposable: an entry that cannot be read,
written or trusted costs one compilation.
"""

import contextlib
import hashlib
import json
import os
import stat
from collections.abc import Iterable, Iterator
from functools import cache, partial
from pathlib import Path

import platformdirs

from hwabs._system import sources

MAX_ENTRIES = 2000
_TOOLKIT = Path(__file__).parents[1]


def read(key: str) -> bytes | None:
    try:
        with _opened_folder() as folder:
            # Without blocking, since a pipe of that name would never answer.
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
            with os.fdopen(os.open(_name(key), flags, dir_fd=folder), "rb") as entry:
                _require_private(entry.fileno())
                checksum, body = (entry.read() or b"").split(b"\n", 1)
        if checksum != _checksum(key, body):
            return None
        header, code = body.split(b"\n", 1)
        digests = json.loads(header)
        return code if all(_source_digest(name) == digests[name] for name in digests) else None
    except (OSError, ValueError):
        return None


def write(key: str, code: bytes, source_files: Iterable[str | Path]) -> None:
    with contextlib.suppress(OSError):
        files = [*map(Path, source_files), Path(__file__), *_TOOLKIT.rglob("*.py")]
        digests = {place: _source_digest(place) for place in map(_place_of, files)}
        if any(sources.changed_while_running(file) for each in digests for file in _files(each)):
            return  # the entry would vouch for files that are newer than its code
        body = json.dumps(digests).encode() + b"\n" + code
        _folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        with _opened_folder() as folder:
            _replace(folder, _name(key), _checksum(key, body) + b"\n" + body)
            _evict(folder)


def _folder() -> Path:
    if named := os.environ.get("HWABS_CACHE_DIR"):
        return Path(named)
    with contextlib.suppress(RuntimeError):
        if (usual := Path(platformdirs.user_cache_dir("hwabs"))).is_absolute():
            return usual
    raise FileNotFoundError("this user has no home folder")


@contextlib.contextmanager
def _opened_folder() -> Iterator[int]:
    """A descriptor, so that the folder that was checked is the one that is used."""
    folder = os.open(_folder(), os.O_RDONLY | os.O_DIRECTORY)
    try:
        _require_private(folder)
        yield folder
    finally:
        os.close(folder)


def _require_private(descriptor: int) -> None:
    """Whoever can write an entry can run code in this process."""
    status = os.fstat(descriptor)
    if status.st_uid != os.geteuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise PermissionError("another user can write it")


def _replace(folder: int, name: str, data: bytes) -> None:
    """Unlike `files.replacing`, this keeps neither the mode nor the target of what was there."""
    draft = f"{os.urandom(8).hex()}.draft.kernel"  # so that eviction clears one left by a crash
    with open(draft, "xb", opener=partial(os.open, mode=0o600, dir_fd=folder)) as file:
        file.write(data)
    os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)


def _evict(folder: int) -> None:
    entries = [entry for entry in os.scandir(folder) if entry.name.endswith(".kernel")]
    entries.sort(key=lambda entry: entry.stat(follow_symlinks=False).st_mtime)
    for entry in entries[:-MAX_ENTRIES]:
        os.unlink(entry.name, dir_fd=folder)


def _name(key: str) -> str:
    return f"{_digest(key.encode())}.kernel"


def _checksum(key: str, body: bytes) -> bytes:
    """It covers the key, so that an entry under another's name fails it."""
    return _digest(key.encode() + b"\0" + body).encode()


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _place_of(source_file: Path) -> str:
    """The folder that holds the file, or the zip file that does."""
    archive = next(filter(Path.is_file, source_file.parents), None)
    return str(archive.resolve() if archive else source_file.resolve(strict=True).parent)


def _files(place: str) -> list[Path]:
    return [Path(place)] if Path(place).is_file() else sorted(Path(place).glob("*.py"))


@cache
def _source_digest(place: str) -> str:
    return _digest(b"\0".join(file.read_bytes() for file in _files(place)))


sources.cache_clearers.append(_source_digest.cache_clear)
