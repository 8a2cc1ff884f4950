"""Writing a file so that it is either whole or as it was."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ferroshap.errors import FerroshapError, StorageError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block ends without an error."""
    target = Path(path).expanduser().resolve()
    draft = target.with_name(f".ferroshap-{os.urandom(6).hex()}.tmp")
    try:
        if target.exists() and not target.is_file():
            raise StorageError(f"cannot write {path}: it is not a regular file")
        with draft.open("xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except FerroshapError:
        raise
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            draft.unlink()
