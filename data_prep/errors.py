"""The error that users see as one line."""


class WidtuneError(Exception):
    """Something that the user can put right. The message names the input, the cause and the way out."""
