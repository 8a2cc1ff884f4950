"""Every error that ferroshap raises. Each also derives from the fitting built-in type."""

from collections.abc import Iterable


class FerroshapError(Exception):
    """The base of them all."""


class InputError(FerroshapError, ValueError):
    """Rows, a background or an option cannot be used."""


class ModelError(FerroshapError, ValueError):
    """A model is unfitted or damaged, or its output cannot be explained."""


class UnsupportedError(FerroshapError, TypeError, ValueError):
    """A kind of model or data, or a method for it, is not supported."""


class LimitError(FerroshapError, ValueError):
    """A request is past a stated limit."""


class SelectionError(FerroshapError, KeyError, IndexError):
    """An index or a name is not in an explanation."""

    __str__ = Exception.__str__


class FormatError(FerroshapError, ValueError):
    """A file's contents cannot be read."""


class StorageError(FerroshapError, OSError):
    """A file or a tracking server cannot be reached or written."""


class LabelWarning(UserWarning):
    """A label counts as unseen, although it differs from a training label only in how it was typed."""


def listing(items: Iterable[object], limit: int = 5) -> str:
    """Name the first few items, for a message."""
    names = [repr(item) for item in items]
    return ", ".join(names[:limit]) + (f" and {len(names) - limit} more" if len(names) > limit else "")
