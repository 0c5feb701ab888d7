"""Arrays in .npy, .npz and .safetensors files. Nothing is ever unpickled."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError

import numpy as np
import safetensors

from hwabs.dtypes import as_dtype
from hwabs.errors import ArgumentError
from hwabs.files._text_files import StrPath, replacing
from hwabs.protocols import Array
from hwabs.text import either

SUFFIXES = (".npy", ".npz", ".safetensors")
_DAMAGE = (ValueError, EOFError, TokenError, zipfile.BadZipFile, zlib.error, NotImplementedError)


class ArrayFile(Mapping[str, Array]):
    """A file's arrays by name, each read when asked for. A .npy file's one is named as the file."""

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)
        self._suffix = suffix_of(path)
        with self._reading():
            self._names = self._read_names()

    def _read_names(self) -> list[str]:
        self.path.open("rb").close()  # for the system's own words, if it cannot be opened
        if self._suffix == ".npz":
            with self.path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
                return list(archive.files)
        if self._suffix == ".safetensors":
            with safetensors.safe_open(self.path, "numpy") as tensors:
                return list(tensors.keys())
        return [self.path.stem]

    def _read(self, name: str) -> Array:
        if self._suffix == ".npz":
            with self.path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
                return np.asarray(archive[name])
        if self._suffix == ".safetensors":
            as_dtype("bfloat16")  # teaches NumPy the name
            with safetensors.safe_open(self.path, "numpy") as tensors:
                return np.asarray(tensors.get_tensor(name))
        return np.asarray(np.lib.format.open_memmap(self.path, "r"))

    def __getitem__(self, name: str) -> Array:
        if name not in self._names:
            raise KeyError(name)
        with self._reading():
            array = self._read(name)
        # NumPy's formats have no name for bfloat16, and store it as two raw bytes.
        return array.view(as_dtype("bfloat16")) if array.dtype == "V2" else array

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ArgumentError(f"cannot read {self.path}: {error.strerror or error}") from error
        except (*_DAMAGE, TypeError, AttributeError, safetensors.SafetensorError) as error:
            raise ArgumentError(
                f"cannot read {self.path} as a {self._suffix} file of numbers "
                f"(pickled objects are never loaded): {error}"
            ) from error


def suffix_of(path: StrPath) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in SUFFIXES:
        raise ArgumentError(f"{path} must be a {either(SUFFIXES)} file")
    return suffix


def load_arrays(path: StrPath) -> Mapping[str, Array]:
    return ArrayFile(path)


def save_arrays(path: StrPath, arrays: Mapping[str, Array]) -> None:
    suffix = suffix_of(path)
    if suffix == ".npy" and len(arrays) != 1:
        raise ArgumentError(f"{path} cannot hold {', '.join(arrays)}; use .npz or .safetensors")
    with replacing(path) as draft, draft.open("wb") as file:
        if suffix == ".npy":
            np.save(file, next(iter(arrays.values())), allow_pickle=False)
        elif suffix == ".npz":
            np.savez(file, allow_pickle=False, **arrays)
        else:
            from safetensors.numpy import save

            file.write(save({n: np.asarray(a, order="C") for n, a in arrays.items()}))
