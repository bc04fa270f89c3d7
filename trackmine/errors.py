"""The one exception that a user is meant to see."""


class TrackmineError(Exception):
    """Something that the user can mend. The message says what is wrong, where, and what to do."""
