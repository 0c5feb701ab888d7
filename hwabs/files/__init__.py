"""Reading users' files, and writing files so that nothing is lost."""

from hwabs.files._array_files import load_arrays, save_arrays, suffix_of
from hwabs.files._text_files import StrPath as StrPath
from hwabs.files._text_files import read_text, replacing, write_text

__all__ = ["load_arrays", "read_text", "replacing", "save_arrays", "suffix_of", "write_text"]
