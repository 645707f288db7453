"""Where the portal is and who logs in. The password is not kept here, so no message or traceback can show it."""

import re
from dataclasses import dataclass

from cubeplan.errors import CubeplanError

# Nothing that ssh would read as an option, or that would change the meaning of a URL or a path.
_NAME = r"[A-Za-z0-9_][A-Za-z0-9_.-]*"


@dataclass(frozen=True)
class Account:
    host: str
    user: str
    https_port: int = 443

    def __post_init__(self) -> None:
        # The value is not echoed: a pasted URL may hold a password.
        for what, name in (("host", self.host), ("user", self.user)):
            if not re.fullmatch(_NAME, name):
                raise CubeplanError(f"the portal's {what} must be a bare name of letters, digits, '.', '_' and '-'")

    @property
    def output_url(self) -> str:
        return f"https://{self.host}:{self.https_port}/output/{self.user}/"
