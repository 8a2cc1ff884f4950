"""Opens a file that may be compressed."""

import lzma
import zipfile
import zlib
from pathlib import Path
from typing import Any

import pyarrow as pa

from ferroshap.errors import FormatError, listing

#: What a damaged archive raises, besides `OSError`.
ARCHIVE_ERRORS = (EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)


def open_bytes(path: Path) -> Any:
    """A stream of the file's bytes, unpacked as the end of its name says."""
    if path.suffix == ".xz":
        return lzma.open(path)
    if path.suffix != ".zip":
        return pa.input_stream(path)
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX/")]
        if len(names) != 1:
            raise FormatError(f"{path} must hold one file, but it holds {listing(names) or 'none'}; unpack it first")
        return archive.open(names[0])
