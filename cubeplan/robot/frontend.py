"""The real robot, through `robot_fingers`. Only steps that already exist are ever asked for, since others may hang."""

import time
from typing import Any

import numpy as np

from cubeplan.errors import CubeplanError
from cubeplan.robot.limits import STEP_S
from cubeplan.robot.protocol import CameraPose, Command, Observation

_LONGEST_SLEEP_S = 0.02


class FrontendRobot:
    """Implements the `Robot` protocol. A fault raises `CubeplanError`."""

    def __init__(self) -> None:
        try:
            import robot_fingers
            import robot_interfaces
        except ImportError as error:
            hint = "`run` works in the robot's image; for a dry run use `cubeplan simulate`"
            raise CubeplanError(f"cannot import the robot's front end ({error}): {hint}") from None
        # Since 2021, only the first class gives the cube's pose.
        name = "TriFingerPlatformWithObjectFrontend"
        self._frontend = getattr(robot_fingers, name if hasattr(robot_fingers, name) else "TriFingerPlatformFrontend")()
        self._interfaces: Any = robot_interfaces
        self._refusal: RuntimeError | None = None
        self.step: int | None = None  # The newest seen. A watchdog can tell from it whether the robot is alive.

    def send(self, command: Command) -> None:
        action = self._interfaces.trifinger.Action(
            torque=command.torque_nm, position=command.position_rad, position_kp=command.kp, position_kd=command.kd
        )
        try:
            self._frontend.append_desired_action(action)
        except RuntimeError as error:  # The episode is over, one way or another; the next status tells which.
            self._refusal = error

    def observe(self, earliest_step: int) -> Observation | None:
        while True:
            self.step = step = self._frontend.get_current_timeindex()
            try:
                if self._has_ended(step):
                    return None
                if step >= earliest_step:
                    return self._read(step)
            except ValueError:  # We were held up for so long that the step has left the history.
                pass
            time.sleep(min(_LONGEST_SLEEP_S, max(0.2, earliest_step - step - 1) * STEP_S))

    def _has_ended(self, step: int) -> bool:
        status, kinds = self._frontend.get_robot_status(step), self._interfaces.Status.ErrorStatus
        if status.error_status == kinds.DRIVER_ERROR:
            raise CubeplanError(f"the robot's driver failed at step {step}: {status.get_error_message()}")
        if status.error_status == kinds.BACKEND_ERROR:  # This is how the back end announces the last step.
            return True
        if self._refusal is not None:
            raise CubeplanError(f"the robot refused an action at step {step}: {self._refusal}")
        return False

    def _read(self, step: int) -> Observation:
        joints, frame = self._frontend.get_robot_observation(step), self._frontend.get_camera_observation(step)
        pose = frame.object_pose
        camera = CameraPose(
            frame.cameras[0].timestamp, np.array(pose.position), np.array(pose.orientation), pose.confidence
        )
        time_s = self._frontend.get_timestamp_ms(step) / 1000
        return Observation(step, time_s, np.array(joints.position), np.array(joints.velocity), camera)
