"""The error for a user's mistake."""


class UserError(Exception):
    """A mistake that the user can mend. Its message is one line that names the cause and the fix."""
