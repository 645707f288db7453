"""How long-running work tells its caller where it is."""

from collections.abc import Callable
from itertools import count

Report = Callable[[str, int, int], None]  # What is being done, how much is done, and how much there is.


def no_report(activity: str, done: int, total: int) -> None:
    pass


def counter(report: Report, activity: str, total: int, done: int = 0) -> Callable[[], None]:
    """A function to call after each piece of the work."""
    counts = count(done + 1)
    return lambda: report(activity, next(counts), total)
