"""The two ways in which a stage stops with a message instead of a traceback."""


class InputError(ValueError):
    """Something that the user gave is wrong. The message names the file, the field and the cure."""


class StageError(RuntimeError):
    """Good input, but the work failed: training diverged, too many fits failed, a disk is full."""
