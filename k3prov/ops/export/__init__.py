"""The command `export`: its input, and its folder."""
