"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager

from cubeplan.errors import CubeplanError


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Turn a failed import into the command that installs what is missing."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise CubeplanError(f"this needs {error.name}; in the checkout, run: pip install '.[{extra}]'") from None
