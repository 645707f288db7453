"""The portal's rate limits. Each is kept in a file, so it holds across commands and between terminals."""

import fcntl
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from cubeplan.portal.account import Account

Progress: TypeAlias = Callable[[str], None]

POLL_INTERVAL_S = 60
SUBMIT_INTERVAL_S = 70


@dataclass(frozen=True)
class Cooldown:
    """A pause that the portal asks for. The file's modification time is when it last began."""

    file: Path
    length_s: float

    @classmethod
    def between_polls(cls, account: Account) -> "Cooldown":
        return cls(_state_folder(account) / "poll", POLL_INTERVAL_S)

    @classmethod
    def before_submit(cls, account: Account) -> "Cooldown":
        return cls(_state_folder(account) / "submit", SUBMIT_INTERVAL_S)

    def begin(self) -> None:
        self.file.parent.mkdir(parents=True, exist_ok=True)
        self.file.touch()
        os.utime(self.file, (time.time(),) * 2)

    def end(self) -> None:
        self.file.unlink(missing_ok=True)

    @contextmanager
    def turn(self, progress: Progress, waiting_for: str) -> Iterator[None]:
        """Sit out the pause and begin the next, keeping other processes waiting until the block ends."""
        self.file.parent.mkdir(parents=True, exist_ok=True)
        with self.file.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            began_s = self.file.stat().st_mtime if self.file.exists() else 0
            elapsed_s = max(0, time.time() - began_s)  # The clock may have been set back.
            if elapsed_s < self.length_s:
                progress(f"{waiting_for}; pausing {self.length_s - elapsed_s:.0f} s, as the portal asks")
                time.sleep(self.length_s - elapsed_s)
            self.begin()
            yield


def _state_folder(account: Account) -> Path:
    state_home = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    return Path(state_home, "cubeplan", f"{account.user}@{account.host}")
