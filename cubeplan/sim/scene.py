"""The official simulator's robot, arena and cube, with a world's physics."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from cubeplan.robot.limits import START_RAD
from cubeplan.sim.engine import pybullet, silenced, trifinger_simulation
from cubeplan.sim.world import World
from cubeplan.spatial import Array
from cubeplan.task.cube import wall_radius_m

_WALL_CHECK_STEPS = 10
# A link's half thickness, plus more than it can travel between checks.
_ELBOW_MARGIN_M, _TIP_MARGIN_M = 0.05, 0.028
_TIP_SENSOR_RANGE_N, _TIP_SENSOR_REST = 5.0, 0.05


class Scene:
    def __init__(self, world: World, cube_pose: Array, gui: bool = False) -> None:
        """`cube_pose` is a position and an xyzw quaternion."""
        with silenced():
            self._simulator = trifinger_simulation.SimFinger("trifingerpro", enable_visualization=gui)
        self.client: int = self._simulator._pybullet_client_id
        self._robot, self._joints = self._simulator.finger_id, self._simulator.pybullet_joint_indices
        self._tips = self._simulator.pybullet_tip_link_indices
        self._motor_gain = world.motor_gain
        self._simulator.reset_finger_positions_and_velocities(np.tile(START_RAD, 3))
        self._cube = pybullet.loadURDF(
            str(trifinger_simulation.get_data_dir() / "cube_v2" / "cube_v2.urdf"),
            cube_pose[:3] * [1, 1, world.cube_scale],
            cube_pose[3:],
            globalScaling=world.cube_scale,
            physicsClientId=self.client,
        )
        self._set_dynamics(self._cube, -1, mass=world.cube_mass)
        self._set_dynamics(self._simulator._table_id._object_id, -1, lateralFriction=world.table_friction)
        for link in self._joints + self._tips:
            self._set_dynamics(self._robot, link, lateralFriction=world.finger_friction)
        self._near_wall = [True] * 3
        self._steps = 0

    def close(self) -> None:
        """Only a window needs this: it would otherwise print a page of messages as it goes."""
        with silenced():
            del self._simulator

    def joints(self) -> tuple[Sequence[float], Sequence[float]]:
        """The angles and the velocities."""
        angles_rad, velocities_rad_s, _, _ = zip(
            *pybullet.getJointStates(self._robot, self._joints, self.client), strict=True
        )
        return angles_rad, velocities_rad_s

    def place(self, angles_rad: Array, velocities_rad_s: Array, cube_pose: Array, cube_twist: Array) -> None:
        """`cube_twist` is a linear and an angular velocity."""
        for joint, angle_rad, velocity_rad_s in zip(self._joints, angles_rad, velocities_rad_s, strict=True):
            pybullet.resetJointState(self._robot, joint, angle_rad, velocity_rad_s, self.client)
        pybullet.resetBasePositionAndOrientation(self._cube, cube_pose[:3], cube_pose[3:], self.client)
        pybullet.resetBaseVelocity(self._cube, cube_twist[:3], cube_twist[3:], self.client)
        self._steps = 0

    @contextmanager
    def checkpoint(self) -> Iterator[Callable[[], None]]:
        """A function that returns the scene to how it is now."""
        saved = pybullet.saveState(self.client)

        def rewind() -> None:
            pybullet.restoreState(saved, physicsClientId=self.client)
            self._steps = 0

        try:
            yield rewind
        finally:
            pybullet.removeState(saved, self.client)

    def cube_pose(self) -> Array:
        position, xyzw = pybullet.getBasePositionAndOrientation(self._cube, self.client)
        return np.array(position + xyzw)

    def tip_forces(self) -> list[float]:
        """The tips' push sensors, from 0 to 1."""
        contacts = pybullet.getContactPoints(self._robot, physicsClientId=self.client)
        forces_n = [sum(contact[9] for contact in contacts if contact[3] == tip) for tip in self._tips]
        return [min(1.0, _TIP_SENSOR_REST + force_n / _TIP_SENSOR_RANGE_N) for force_n in forces_n]

    def step(self, torques_nm: list[float]) -> None:
        if self._steps % _WALL_CHECK_STEPS == 0:
            self._skip_distant_wall()
        self._steps += 1
        forces = [torque * self._motor_gain for torque in torques_nm]
        pybullet.setJointMotorControlArray(
            self._robot, self._joints, pybullet.TORQUE_CONTROL, forces=forces, physicsClientId=self.client
        )
        pybullet.stepSimulation(self.client)

    def _set_dynamics(self, body: int, link: int, **values: float) -> None:
        pybullet.changeDynamics(body, link, physicsClientId=self.client, **values)

    def _skip_distant_wall(self) -> None:
        """Testing fingers against the wall's triangles is most of a step's time, so only test those near it."""
        links = pybullet.getLinkStates(self._robot, self._joints[2::3] + self._tips, physicsClientId=self.client)
        points_m = [link[4] for link in links]
        room_m = wall_radius_m(np.array([z for _, _, z in points_m])) - [math.hypot(x, y) for x, y, _ in points_m]
        for finger, tip in enumerate(self._tips):
            near = bool(room_m[finger] < _ELBOW_MARGIN_M or room_m[3 + finger] < _TIP_MARGIN_M)
            if near != self._near_wall[finger]:
                self._near_wall[finger] = near
                for link in [*self._joints[3 * finger : 3 * finger + 3], tip]:
                    wall = self._simulator._containment_id
                    pybullet.setCollisionFilterPair(self._robot, wall, link, -1, near, self.client)
