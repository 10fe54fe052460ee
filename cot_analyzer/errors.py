"""The one error type for what a user can fix."""


class UserError(Exception):
    """A mistake in input or set-up. The message gives the place, the cause and the fix."""
