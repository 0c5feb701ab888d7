"""Reading users' files, and writing files so that nothing is lost."""

from hwabs.files._array_files import load_arrays, save_arrays, suffix_of
from hwabs.files._text_files import decode_text, read_text, write_text
from hwabs.files._writing import StrPath as StrPath
from hwabs.files._writing import replacing

__all__ = [
    "decode_text",
    "load_arrays",
    "read_text",
    "replacing",
    "save_arrays",
    "suffix_of",
    "write_text",
]
