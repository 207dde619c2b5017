"""The one kind of error that is shown to a person as a line, not as a traceback."""


class UserError(Exception):
    """Something that a person can put right. The message names the cause and the fix."""
