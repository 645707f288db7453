"""Pictures of a simulated episode. Nothing here touches the physics."""

import numpy as np

from cubeplan.sim.engine import pybullet, trifinger_simulation
from cubeplan.sim.scene import Scene
from cubeplan.spatial import Array
from cubeplan.task.goal import Goal

WIDTH, HEIGHT = 480, 360
_MARKER_SCALE = 0.35


class View:
    """Shows the goal as a small cube with the same colours, which vanishes inside the real one on arrival."""

    def __init__(self, scene: Scene, goal: Goal) -> None:
        self._client, self._goal = scene.client, goal
        mesh = str(trifinger_simulation.get_data_dir() / "cube_v2" / "cube_v2.obj")
        shape = pybullet.createVisualShape(
            pybullet.GEOM_MESH, fileName=mesh, meshScale=[_MARKER_SCALE] * 3, physicsClientId=self._client
        )
        self._marker = pybullet.createMultiBody(baseVisualShapeIndex=shape, physicsClientId=self._client)

    def show_goal(self, step: int) -> None:
        pybullet.resetBasePositionAndOrientation(
            self._marker, self._goal.position_at(step), self._goal.xyzw, self._client
        )

    def picture(self) -> Array:
        _, _, rgba, _, _ = pybullet.getCameraImage(
            WIDTH,
            HEIGHT,
            pybullet.computeViewMatrix([0.25, 0.0, 0.28], [0.0, 0.0, 0.05], [0, 0, 1]),
            pybullet.computeProjectionMatrixFOV(55, WIDTH / HEIGHT, 0.02, 2.0),
            lightDirection=[1.0, 0.3, 1.5],
            lightAmbientCoeff=0.7,
            lightDiffuseCoeff=0.5,
            flags=pybullet.ER_NO_SEGMENTATION_MASK,
            renderer=pybullet.ER_TINY_RENDERER,
            physicsClientId=self._client,
        )
        return np.ascontiguousarray(np.asarray(rgba, np.uint8).reshape(HEIGHT, WIDTH, 4)[..., :3])
