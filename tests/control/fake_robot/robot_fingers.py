"""A front end with no physics, whose clock jumps at every look, and which ends as FAKE_ROBOT says.

Like the real one, it hangs for ever when asked for a step that will never come.
"""

import json
import os
import sys
import threading
from types import SimpleNamespace

import numpy as np

SCRIPT = json.loads(os.environ["FAKE_ROBOT"])


def report(**facts):
    print(json.dumps(facts), flush=True)


class TriFingerPlatformFrontend:
    def __init__(self):
        self._step, self._angles = None, np.tile([0.0, 0.9, -1.7], 3)

    def _require(self, step):
        if self._step is None or step > self._step:
            threading.Event().wait()

    def append_desired_action(self, action):
        if self._step is None:
            self._step = 0
            report(modules=sorted({name.partition(".")[0] for name in sys.modules}))
        if self._step + 10 >= SCRIPT["steps"] and SCRIPT.get("ends_in_append"):
            self._step = SCRIPT["steps"]
            raise RuntimeError("the episode is over")
        self._angles = (self._angles + action.position) / 2
        report(step=self._step)
        return self._step

    def get_current_timeindex(self):
        self._require(0)
        self._step = min(self._step + 50, SCRIPT["steps"])
        return self._step

    def get_robot_status(self, step):
        self._require(step + (step == SCRIPT["steps"] and SCRIPT["ending"] == "hang"))
        if step == SCRIPT.get("too_old_at"):
            raise ValueError("too old")
        error = {"normal": 2, "fault": 1}[SCRIPT["ending"]] if step == SCRIPT["steps"] else 0
        return SimpleNamespace(error_status=error, get_error_message=lambda: "a motor overheated")

    def get_timestamp_ms(self, step):
        self._require(step)
        return 1.7e12 + step

    def get_robot_observation(self, step):
        self._require(step)
        return SimpleNamespace(position=self._angles, velocity=np.zeros(9))

    def get_camera_observation(self, step):
        self._require(step)
        pose = SimpleNamespace(position=[0, 0, 0.0325], orientation=[0, 0, 0, 1], confidence=1.0)
        return SimpleNamespace(cameras=[SimpleNamespace(timestamp=1.7e9 + step // 100 / 10 - 0.1)], object_pose=pose)
