"""What the probe reads of the container engines' image stores."""

FILES: tuple[str, ...] = ()
COMMANDS: tuple[str, ...] = ()
