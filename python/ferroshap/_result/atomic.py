"""Writing a file so that it is either whole or as it was."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ferroshap.errors import FerroshapError, StorageError


@contextmanager
def drafting(path: str | os.PathLike[str]) -> Iterator[Path]:
    """An empty file beside `path`, which takes its place once the block ends without an error."""
    target = Path(path).expanduser().resolve()
    draft = target.with_name(f".ferroshap-{os.urandom(6).hex()}.tmp")
    try:
        if target.exists() and not target.is_file():
            raise StorageError(f"cannot write {path}: it is not a regular file")
        with draft.open("xb") as file:
            _copy_mode(target, draft, also=stat.S_IRUSR | stat.S_IWUSR)
            yield draft
            os.fsync(file.fileno())
        _copy_mode(target, draft)
        draft.replace(target)
    except FerroshapError:
        raise
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            draft.unlink()


def _copy_mode(target: Path, draft: Path, also: int = 0) -> None:
    """A private file's successor is private from its first byte."""
    with suppress(FileNotFoundError):
        draft.chmod(stat.S_IMODE(target.stat().st_mode) | also)
