"""The errors that users are meant to see. Each message names the thing, the cause and the way out."""


class Error(Exception):
    """The job can't be done. Commands print the message and exit with status 1."""


class UsageError(Error, ValueError):
    """An option or argument is wrong. Commands print the message and exit with status 2."""
