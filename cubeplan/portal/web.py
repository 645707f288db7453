"""The portal's web server, which holds a user's output behind basic authentication."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
from httpx import codes

from cubeplan.errors import CubeplanError
from cubeplan.portal.account import Account
from cubeplan.portal.cooldown import Progress

_TIMEOUT_S = 60


@dataclass(frozen=True)
class OutputServer:
    """Paths are relative to `output/USER/`."""

    account: Account
    client: httpx.Client

    def exists(self, path: str) -> bool:
        # A folder named without its closing slash answers with a redirect.
        with self._request("HEAD", path, {}, (codes.OK, codes.MOVED_PERMANENTLY)) as response:
            return response.status_code != codes.NOT_FOUND

    def fetch(self, path: str, target: Path, progress: Progress) -> None:
        """Download a file if the server has it. Until it is whole it is `target.part`, which a later call extends."""
        part = target.with_name(f"{target.name}.part")
        held_bytes = part.stat().st_size if part.exists() else 0
        headers = {"Range": f"bytes={held_bytes}-"} if held_bytes else {}
        answers = (codes.PARTIAL_CONTENT, codes.REQUESTED_RANGE_NOT_SATISFIABLE) if held_bytes else ()
        with self._request("GET", path, headers, (codes.OK, *answers)) as response:
            if response.status_code == codes.NOT_FOUND:
                return
            if response.status_code == codes.OK:
                _write(response, part, 0, progress)
            elif _is_the_rest(response, held_bytes):
                _write(response, part, held_bytes, progress)
            elif response.headers.get("Content-Range") != f"bytes */{held_bytes}":  # Else it was whole already.
                part.unlink()
                raise CubeplanError(f"what was held of {path} did not fit the portal's file and has been discarded")
        part.rename(target)

    @contextmanager
    def _request(
        self, method: str, path: str, headers: dict[str, str], answers: tuple[int, ...]
    ) -> Iterator[httpx.Response]:
        try:
            with self.client.stream(method, path, headers=headers) as response:
                if response.status_code == codes.UNAUTHORIZED:
                    raise CubeplanError(f"{self.account.host} refused the password of {self.account.user}")
                if response.status_code not in (*answers, codes.NOT_FOUND):
                    raise CubeplanError(f"{response.url} answered {response.status_code} {response.reason_phrase}")
                yield response
        except httpx.TransportError as error:
            raise CubeplanError(f"could not get {self.account.output_url}{path} ({error})") from None


@contextmanager
def connect(account: Account, password: str) -> Iterator[OutputServer]:
    """Redirects are never followed, so the password goes to this host alone, over verified TLS."""
    headers = {"Accept-Encoding": "identity"}  # Ranges count the file's own bytes only if it is sent as it is.
    auth = (account.user, password)
    with httpx.Client(base_url=account.output_url, auth=auth, headers=headers, timeout=_TIMEOUT_S) as client:
        yield OutputServer(account, client)


def _is_the_rest(response: httpx.Response, held_bytes: int) -> bool:
    total_bytes = held_bytes + int(response.headers.get("Content-Length", 0))
    return response.headers.get("Content-Range") == f"bytes {held_bytes}-{total_bytes - 1}/{total_bytes}"


def _write(response: httpx.Response, part: Path, start_byte: int, progress: Progress) -> None:
    # httpx raises on a short body, but only if the server says where the body ends.
    if "Content-Length" not in response.headers and "Transfer-Encoding" not in response.headers:
        raise CubeplanError(f"{response.url} came without a length, so a broken download would pass for a whole one")
    part.parent.mkdir(parents=True, exist_ok=True)
    with part.open("ab" if start_byte else "wb") as file:
        for chunk in response.iter_raw():
            file.write(chunk)
            progress(f"{part.stem}: {file.tell() / 1e6:.1f} MB")
