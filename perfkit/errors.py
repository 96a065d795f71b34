"""The one error that users are meant to see."""


class PerfkitError(Exception):
    """Bad input or a failed job. The message is one line that gives the cause and the remedy."""
