"""Rows as users hold them, the players that their columns form, and mixes of rows."""
