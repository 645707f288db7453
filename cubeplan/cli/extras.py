"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from cubeplan.errors import CubeplanError


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Turn a failed import into the command that installs what is missing."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise CubeplanError(f"this needs {error.name}; in the checkout, run: pip install '.[{extra}]'") from None


def require_module(name: str) -> None:
    """Fails as an import would, without running it."""
    if not find_spec(name):
        raise ModuleNotFoundError(name=name)
