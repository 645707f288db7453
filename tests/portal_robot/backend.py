"""A simulated back end that, like the real one, runs on by itself from the first action and never waits for more."""

import json
import socketserver
import threading
import time
from collections import deque
from contextlib import contextmanager

import numpy as np

from cubeplan.robot.limits import STEP_S
from cubeplan.robot.protocol import Command

HISTORY_STEPS = 1000
END_MESSAGE = "Backend Error: Maximum number of actions reached."
# Every step is followed by this pause, so the clock is slower than a robot's and slower still on a busy machine.
PAUSE_S = STEP_S


class Backend:
    """Steps `robot` until `is_done(robot)`, then ends the episode in the way that a full-length one ends."""

    def __init__(self, robot, is_done):
        self._robot, self._is_done = robot, is_done
        self._changed = threading.Condition()
        self._commands = deque()
        self._history = []
        self._closed = False
        self.ended = False

    def append(self, joint_rows):
        with self._changed:
            if self.ended:
                raise RuntimeError(END_MESSAGE)
            self._commands.append(Command(*np.array(joint_rows)))
            self._changed.notify_all()
            return len(self._history) + len(self._commands) - 1

    def newest_step(self):
        with self._changed:
            self._wait_for(lambda: self._history)
            return len(self._history) - 1

    def at(self, step):
        with self._changed:
            self._wait_for(lambda: step < len(self._history))
            if step < max(0, len(self._history) - HISTORY_STEPS):
                raise ValueError(f"step {step} is no longer in the history")
            return self._history[step]

    @contextmanager
    def serving(self, socket_path):
        with socketserver.ThreadingUnixStreamServer(str(socket_path), _Handler) as server:
            socket_path.chmod(0o666)
            server.backend = self
            threads = [threading.Thread(target=job) for job in (server.serve_forever, self._run)]
            for thread in threads:
                thread.start()
            try:
                yield
            finally:
                with self._changed:
                    self._closed = True
                    self._changed.notify_all()
                server.shutdown()
                for thread in threads:
                    thread.join()

    def _wait_for(self, condition):
        self._changed.wait_for(lambda: condition() or self._closed)
        if self._closed:
            raise RuntimeError("the back end has shut down")

    def _run(self):
        with self._changed:
            self._changed.wait_for(lambda: self._commands or self._closed)
        start_unix_s, repetitions = time.time(), 0
        while not (self.ended or self._closed):
            observation = self._robot.observe(len(self._history))
            with self._changed:
                repetitions = 0 if self._commands else repetitions + 1
                if self._commands:
                    self._robot.send(self._commands.popleft())
                self.ended = self._is_done(self._robot)
                status = {"action_repetitions": repetitions, "error_message": END_MESSAGE if self.ended else ""}
                self._history.append(_entry(observation, start_unix_s, status))
                self._changed.notify_all()
            time.sleep(PAUSE_S)


def _entry(observation, start_unix_s, status):
    camera = observation.camera
    return {
        "unix_s": start_unix_s + observation.time_s,
        "status": status,
        "joints": {"position": observation.angles_rad, "velocity": observation.velocities_rad_s},
        "frame": {
            "captured_unix_s": start_unix_s + camera.captured_s,
            "pose": {"position": camera.position_m, "orientation": camera.xyzw},
            "confidence": camera.confidence,
        },
    }


class _Handler(socketserver.StreamRequestHandler):
    def handle(self):
        backend = self.server.backend
        methods = {"append": backend.append, "newest_step": backend.newest_step, "at": backend.at}
        name, *arguments = json.loads(self.rfile.readline())
        try:
            reply = {"result": methods[name](*arguments)}
        except (ValueError, RuntimeError) as error:
            reply = {"error": type(error).__name__, "message": str(error)}
        self.wfile.write(json.dumps(reply, default=np.ndarray.tolist).encode() + b"\n")
