"""Writing a file whole, or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from whyrl.errors import WhyRLError

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A draft beside `path` that takes its place only if the block finishes."""
    target = writable(path)
    draft = target.with_name(f".{uuid.uuid4().hex}{target.suffix}")
    try:
        yield draft
        with draft.open("r+b") as written:
            os.fsync(written.fileno())
        draft.replace(target)
    except OSError as error:
        raise WhyRLError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        draft.unlink(missing_ok=True)


def writable(path: PathLike) -> Path:
    """`path`, once it is clear that a file can go there."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise WhyRLError(f"Cannot write {path}: the folder {Path(path).parent} does not exist.")
    if target.exists() and not target.is_file():
        raise WhyRLError(f"Cannot write {path}: it is a folder or a device. Give a file name.")
    return target


def existing(path: PathLike, kind: str) -> Path:
    """`path`, once it is clear that there is a file to read."""
    if not Path(path).is_file():
        raise WhyRLError(f"There is no {kind} at {path}.")
    return Path(path)
