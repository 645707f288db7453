"""Outputs that appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeAlias

from cubeplan.errors import CubeplanError

AnyPath: TypeAlias = str | os.PathLike[str]

_DRAFT_PREFIX = ".draft-"


@contextmanager
def new_file(path: AnyPath, overwrite: bool = False) -> Iterator[Path]:
    """A draft to write to. It becomes `path` only once it is complete, so a failure leaves nothing behind."""
    path = Path(path)
    with _writing(path):
        _require_free(path, overwrite)
        with _draft_of(path, path.parent) as draft:
            yield draft
            _require_free(path, overwrite)  # Another command may have got there first.
            draft.replace(path)


@contextmanager
def new_folder(path: AnyPath) -> Iterator[Path]:
    """A draft folder that becomes `path` once it is complete. Enter it before long work: it checks `path` at once."""
    path = Path(path)
    with _writing(path):
        exists = os.path.lexists(path)
        if exists and not path.is_dir():
            raise CubeplanError(f"{path} is a file; name a new or empty folder")
        if exists and any(not child.name.startswith(_DRAFT_PREFIX) for child in path.iterdir()):
            raise CubeplanError(f"{path} is not empty; name a new or empty folder")
        # An existing folder is filled and not replaced, as it may be a mount point or a shell's working directory.
        with _draft_of(path, path if exists else path.parent) as draft:
            draft.mkdir()
            yield draft
            if any((path / finished.name).exists() for finished in draft.iterdir()):
                raise CubeplanError(f"{path} is not empty any more, as another command has filled it")
            for finished in sorted(draft.iterdir()) if exists else [draft]:
                finished.replace((path if exists else path.parent) / finished.name)


def _require_free(path: Path, overwrite: bool) -> None:
    if path.exists() and not path.is_file():
        raise CubeplanError(f"{path} is a {'folder' if path.is_dir() else 'device'}; name a file to write")
    if path.exists() and not overwrite:
        raise CubeplanError(f"{path} already exists; choose another name or remove it")


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        culprit = str(error.filename or path)
        other = "" if _DRAFT_PREFIX in culprit or culprit == str(path) else f"{culprit}: "
        raise CubeplanError(f"cannot write {path}: {other}{error.strerror or error}") from None


@contextmanager
def _draft_of(path: Path, home: Path) -> Iterator[Path]:
    """An unused name under `home`, on the same file system. The folders made for it go again if they stay empty."""
    missing = [folder for folder in (home, *home.parents) if not folder.exists()]
    try:
        for folder in reversed(missing):
            folder.mkdir(exist_ok=True)
        with TemporaryDirectory(prefix=_DRAFT_PREFIX, dir=home) as hidden:
            draft = Path(hidden, path.resolve().name if home == path else path.name)
            try:
                yield draft
            except CubeplanError as error:
                error.args = (str(error).replace(str(draft), str(path)),)  # The draft is gone when this is read.
                raise
    finally:
        for folder in missing:
            with suppress(OSError):
                folder.rmdir()
