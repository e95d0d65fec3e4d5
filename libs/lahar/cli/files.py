"""Reading the files that a command line names."""

import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from lahar.api.errors import InvalidError, Problem
from lahar.api.limits import MAX_FILE_BYTES
from lahar.api.manifests import Manifest, read_manifests

_STANDARD_INPUT = "-"
_SUFFIXES = (".yaml", ".yml", ".json")


def read_manifest_files(paths: Sequence[str]) -> list[Manifest]:
    """The objects in files, folders and "-", in order. Raises every file's problems at once."""
    manifests: list[Manifest] = []
    problems: list[Problem] = []
    for path in paths:
        try:
            files = list(_files_at(path))
        except OSError as error:
            problems.append(Problem("", _cause(error), path))
            continue
        for file in files:
            try:
                manifests += read_manifests(*read_file(file))
            except InvalidError as error:
                problems += error.problems
    if not manifests and not problems:
        problems.append(Problem("", "holds no objects", ", ".join(paths)))
    if problems:
        raise InvalidError(problems)
    return manifests


def read_file(path: str) -> tuple[bytes, str]:
    """The content of a file or of "-", and what to call it in messages."""
    source = "standard input" if path == _STANDARD_INPUT else path
    try:
        return _read(path), source
    except OSError as error:
        raise InvalidError([Problem("", _cause(error), source)]) from None


def _files_at(path: str) -> Iterator[str]:
    if not path:
        raise OSError("-f needs a file, a folder or -")
    if path == _STANDARD_INPUT or not Path(path).is_dir():
        yield path
        return
    # Hidden files are editors' locks and macOS's resource forks.
    files = sorted(
        file
        for file in Path(path).iterdir()
        if file.suffix.lower() in _SUFFIXES and not file.name.startswith(".") and not file.is_dir()
    )
    if not files:
        raise OSError("the folder has no .yaml, .yml or .json file")
    yield from map(str, files)


def _read(file: str) -> bytes:
    if file == _STANDARD_INPUT:
        return _read_bounded(sys.stdin.buffer)
    with Path(file).open("rb") as stream:
        return _read_bounded(stream)


def _read_bounded(stream: BinaryIO) -> bytes:
    # A pipe has no size to check beforehand.
    if os.fstat(stream.fileno()).st_size <= MAX_FILE_BYTES:
        data = stream.read(MAX_FILE_BYTES + 1)
        if len(data) <= MAX_FILE_BYTES:
            return data
    raise OSError(f"larger than the limit of {MAX_FILE_BYTES // 2**20} MiB a file")


def _cause(error: OSError) -> str:
    return error.strerror.lower() if error.strerror else str(error)
