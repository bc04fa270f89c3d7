"""The one exception that a user is meant to see."""


class TrackmineError(Exception):
    """Something that the user can fix. The message says what is wrong, where, and what to do."""


def first_line(error: BaseException) -> str:
    """Give as much of a library's error as a message has room for."""
    return str(error).strip().partition("\n")[0] or type(error).__name__
