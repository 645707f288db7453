"""Runs episodes on a Dask cluster, whose machines share no files with this one."""

import asyncio
import logging
import re
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Generic

import dask.config
from dask.utils import parse_timedelta
from distributed import Client, Future, KilledWorker
from distributed.client import ClosedClientError
from distributed.versions import VersionMismatchWarning

from cubeplan.errors import CubeplanError
from cubeplan.sim import remote
from cubeplan.sim.episode import Episode
from cubeplan.sim.parcel import Parcel
from cubeplan.sim.workers import Result

_ADDRESS = re.compile(r"((tcp|tls)://)?[^/\s]+:\d{1,5}")
_EPISODES_PER_THREAD = 2  # Sent ahead: enough that no worker waits, and the cluster's memory stays flat.
_POLL_S = 0.05
_IMPORT_S = 60  # A machine's first answer waits for the simulator to load.
_NO_ANSWER = (OSError, asyncio.TimeoutError)


@dataclass(frozen=True)
class Cluster:
    """Given in place of a number of workers. It is connected to only while episodes run."""

    address: str
    advise: Callable[[str], None] = lambda advice: None

    def __post_init__(self) -> None:
        if not _ADDRESS.fullmatch(self.address):
            raise CubeplanError(f"expected a scheduler's address, such as tcp://host:8786, not {self.address!r}")

    def as_finished(
        self, function: Callable[[Episode], Result], episodes: Sequence[Episode]
    ) -> Iterator[tuple[int, Result]]:
        patience_s = parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
        with _without_dask_logs():
            client = self._connect(patience_s)
            try:
                yield from _Run(self, client, function, patience_s).results(episodes)
            finally:
                with suppress(*_NO_ANSWER):
                    client.close(timeout=patience_s)  # The scheduler then drops all that this run left.

    def _connect(self, patience_s: float) -> Client:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", VersionMismatchWarning)  # Those that matter become errors.
                return _ImpatientClient(self.address, timeout=patience_s, set_as_default=False)
        except Exception as error:  # Whatever else listens on the port can cause any kind.
            reason = f"no answer in {patience_s:g} s" if isinstance(error, asyncio.TimeoutError) else _one_line(error)
            raise CubeplanError(f"cannot reach a Dask scheduler at {self.address} ({reason})") from None


class _ImpatientClient(Client):
    def start(self, **options: Any) -> None:
        """Dask's own timeout leaves out the handshake, so a port that accepts and then says nothing would hang it."""
        try:
            super().start(callback_timeout=options["timeout"], **options)
        except BaseException:
            self.close()  # If left until Python exits, this stalls and prints a traceback.
            raise


class _Run(Generic[Result]):
    def __init__(
        self, cluster: Cluster, client: Client, function: Callable[[Episode], Result], patience_s: float
    ) -> None:
        self._cluster, self._client, self._function, self._patience_s = cluster, client, function, patience_s
        self._parcels: dict[Path, Future[Parcel]] = {}
        self._known_workers: set[str] = set()

    def results(self, episodes: Sequence[Episode]) -> Iterator[tuple[int, Result]]:
        unsent, left = enumerate(episodes), len(episodes)
        sent: dict[int, Future[Result]] = {}
        self._check_scheduler()
        while left:
            room = _EPISODES_PER_THREAD * self._wait_for_threads() - len(sent)
            sent |= {index: self._submit(episode) for index, episode in islice(unsent, max(room, 0))}
            time.sleep(_POLL_S)
            for index in [index for index, future in sent.items() if future.done()]:
                for result in self._fetch(sent[index]):
                    sent.pop(index).release()
                    left -= 1
                    yield index, result

    def _submit(self, episode: Episode) -> "Future[Result]":
        if episode.weights not in self._parcels:
            parcel = Parcel.of_weights(episode.weights)
            with self._needing_scheduler(), warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                self._parcels[episode.weights] = self._client.submit(remote.hold, parcel, pure=False)
        arguments = self._function, episode, self._parcels[episode.weights], remote.installation()
        with self._needing_scheduler():
            return self._client.submit(remote.run_episode, *arguments, pure=False)

    def _fetch(self, future: "Future[Result]") -> list[Result]:
        """Empty if the result was lost with its worker, and is still to be made again."""
        try:
            if future.status == "error":
                future.result()  # The episode's own error, which must not pass for the connection's.
            with self._needing_scheduler(), suppress(asyncio.TimeoutError):
                return [future.result(timeout=self._patience_s)]
        except KilledWorker as error:
            deaths, address = error.allowed_failures + 1, error.last_worker.address
            raise CubeplanError(f"{deaths} workers died on one episode, the last at {address}; see its log") from None
        return []

    def _wait_for_threads(self) -> int:
        """Dask itself would wait for a worker forever."""
        deadline_s = time.monotonic() + self._patience_s
        with self._needing_scheduler():
            while not (threads := self._client.nthreads(callback_timeout=self._patience_s)):
                if time.monotonic() > deadline_s:
                    address = self._cluster.address
                    raise CubeplanError(
                        f"the cluster at {address} has had no workers for {self._patience_s:g} s; "
                        f"start some with: dask worker {address} --nworkers=-1 --nthreads=1"
                    )
                time.sleep(_POLL_S)
        if newcomers := threads.keys() - self._known_workers:
            self._check_workers(sorted(newcomers))
            self._known_workers |= newcomers
            if max(threads.values()) > 1:
                self._cluster.advise("a Dask worker runs one episode at a time; give it --nworkers=-1 --nthreads=1")
        return sum(threads.values())

    def _check_scheduler(self) -> None:
        """It unpacks every task, and so needs the same code as a worker."""
        with self._needing_scheduler():
            try:
                reply = self._client.run_on_scheduler(
                    remote.installation_for, self._function, callback_timeout=_IMPORT_S
                )
            except (ImportError, AttributeError, CubeplanError) as error:
                reply = error
        _require_fit(f"the scheduler {self._cluster.address}", reply)

    def _check_workers(self, addresses: list[str]) -> None:
        """One that does not answer is left to the scheduler, which drops it."""
        replies = {}
        with suppress(*_NO_ANSWER):
            replies = self._client.run(
                remote.installation_for,
                self._function,
                workers=addresses,
                on_error="return",
                callback_timeout=_IMPORT_S,
            )
        for address, reply in replies.items():
            if not isinstance(reply, _NO_ANSWER):
                _require_fit(f"the worker {address}", reply)

    @contextmanager
    def _needing_scheduler(self) -> Iterator[None]:
        lost = CubeplanError(f"lost the connection to the scheduler at {self._cluster.address}")
        if self._client.status != "running":
            raise lost
        try:
            yield
        except (*_NO_ANSWER, CancelledError, ClosedClientError):
            raise lost from None


def _require_fit(machine: str, reply: Any) -> None:
    if isinstance(reply, Exception):
        raise CubeplanError(
            f"{machine} cannot run episodes ({_one_line(reply)}); install this cubeplan there, with its "
            "cluster extra, and restart it"
        )
    remote.require_same(machine, reply, remote.installation())


def _one_line(error: BaseException) -> str:
    return " ".join(str(error).split()) or type(error).__name__


@contextmanager
def _without_dask_logs() -> Iterator[None]:
    """They repeat, with tracebacks, failures that are either recovered from or raised."""
    levels = {logger: logger.level for logger in map(logging.getLogger, ("distributed", "distributed.client"))}
    for logger in levels:
        logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
