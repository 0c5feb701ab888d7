"""Arrays in .npy, .npz and .safetensors files. Nothing is ever unpickled."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np
import safetensors
from numpy.lib import format as npy

from hwabs.dtypes import as_dtype
from hwabs.errors import ArgumentError
from hwabs.files._streams import is_stream
from hwabs.files._writing import StrPath, replacing
from hwabs.protocols import Array
from hwabs.text import either

SUFFIXES = (".npy", ".npz", ".safetensors")
_DAMAGE = (ValueError, EOFError, TokenError, zipfile.BadZipFile, zlib.error, NotImplementedError)
_PICKLE_START = b"\x80"
# The floats that safetensors cannot give to NumPy, by the start of its name for them.
_SMALL_FLOATS = {"F8": "float8", "F6": "float6", "F4": "float4"}


class ArrayFile(Mapping[str, Array]):
    """A file's arrays by name, each read when asked for. A .npy file's one is named as the file."""

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)
        self._suffix = suffix_of(path)
        with self._reading():
            self._stored_as = self._read_names()

    def _read_names(self) -> dict[str, str]:
        """For each array, the name that it has inside the file."""
        self.path.open("rb").close()  # for the system's own words, if it cannot be opened
        if self._suffix == ".npz":
            with zipfile.ZipFile(self.path) as archive:
                return {member.removesuffix(".npy"): member for member in archive.namelist()}
        if self._suffix == ".safetensors":
            with safetensors.safe_open(self.path, "numpy") as tensors:
                return {name: name for name in tensors.keys()}  # noqa: SIM118 (it is no dict)
        return {self.path.stem: self.path.name}

    def _read(self, name: str) -> Array:
        if self._suffix == ".npz":
            with zipfile.ZipFile(self.path) as archive, archive.open(name) as member:
                self._refuse_pickle(member)
                return np.asarray(npy.read_array(member, allow_pickle=False))
        if self._suffix == ".safetensors":
            return self._read_tensor(name)
        with self.path.open("rb") as file:
            self._refuse_pickle(file)
        return np.asarray(npy.open_memmap(self.path, "r"))

    def _refuse_pickle(self, file: IO[bytes]) -> None:
        is_pickle = file.read(1) == _PICKLE_START
        file.seek(0)
        if not is_pickle:
            is_first_version = npy.read_magic(file) == (1, 0)
            read = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
            is_pickle = read(file)[2].hasobject
            file.seek(0)
        if is_pickle:
            raise ArgumentError(
                f"cannot read {self.path}: it holds pickled Python objects, which are never "
                "loaded because they can run code"
            )

    def _read_tensor(self, name: str) -> Array:
        as_dtype("bfloat16")  # teaches NumPy the name
        with safetensors.safe_open(self.path, "numpy") as tensors:
            stored = tensors.get_slice(name).get_dtype()
            if kind := _SMALL_FLOATS.get(stored.partition("_")[0]):
                raise ArgumentError(
                    f"cannot read {name!r} in {self.path}: it is {kind} ({stored}), which is not "
                    "supported in files; save it as bfloat16 or float32"
                )
            return np.asarray(tensors.get_tensor(name))

    def __getitem__(self, name: str) -> Array:
        stored_as = self._stored_as[name]
        with self._reading():
            array = self._read(stored_as)
        # NumPy's formats have no name for bfloat16, and store it as two raw bytes.
        return array.view(as_dtype("bfloat16")) if array.dtype == "V2" else array

    def __contains__(self, name: object) -> bool:
        return name in self._stored_as

    def __iter__(self) -> Iterator[str]:
        return iter(self._stored_as)

    def __len__(self) -> int:
        return len(self._stored_as)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except ArgumentError:
            raise
        except OSError as error:
            raise ArgumentError(f"cannot read {self.path}: {error.strerror or error}") from error
        except (*_DAMAGE, TypeError, AttributeError, safetensors.SafetensorError) as error:
            raise ArgumentError(
                f"cannot read {self.path} as a {self._suffix} file: {error}"
            ) from error


def suffix_of(path: StrPath) -> str:
    """Which of the three formats the path names."""
    suffix = Path(path).suffix.lower()
    if suffix not in SUFFIXES:
        raise ArgumentError(f"{path} must be a {either(SUFFIXES)} file")
    return suffix


def output_suffix(path: StrPath, count: int = 1) -> str:
    """The format for saving `count` arrays. A stream such as /dev/stdout needs no suffix."""
    if not Path(path).suffix and is_stream(Path(path)):
        return ".npy" if count == 1 else ".npz"
    return suffix_of(path)


def load_arrays(path: StrPath) -> Mapping[str, Array]:
    """The arrays of a .npy, .npz or .safetensors file by name, each read when asked for."""
    return ArrayFile(path)


def save_arrays(path: StrPath, arrays: Mapping[str, Array]) -> None:
    """Write the arrays in the format that the path's suffix names, by way of `replacing`."""
    suffix = output_suffix(path, len(arrays))
    if suffix == ".npy" and len(arrays) != 1:
        raise ArgumentError(f"{path} cannot hold {', '.join(arrays)}; use .npz or .safetensors")
    with replacing(path) as draft, draft.open("wb") as file:
        try:
            _write(file, suffix, arrays)
        except (ValueError, safetensors.SafetensorError) as error:  # the format lacks a dtype
            raise ArgumentError(f"cannot write {path}: {error}") from error


def _write(file: IO[bytes], suffix: str, arrays: Mapping[str, Array]) -> None:
    if suffix == ".npy":
        np.save(file, next(iter(arrays.values())), allow_pickle=False)
    elif suffix == ".npz":
        # `np.savez` takes the names as keywords, and so confuses them with its own parameters.
        with zipfile.ZipFile(file, "w") as archive:
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)
    else:
        from safetensors.numpy import save

        file.write(save({name: np.asarray(array, order="C") for name, array in arrays.items()}))
