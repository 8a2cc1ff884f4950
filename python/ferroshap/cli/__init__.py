"""The `ferroshap` command."""

from ferroshap.cli._commands import main

__all__ = ["main"]
