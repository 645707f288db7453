"""The one error that users are meant to read."""


class CubeplanError(Exception):
    """Bad input or a missing requirement. Entry points print its message, without a traceback, and exit non-zero."""
