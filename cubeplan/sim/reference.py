"""Plans on the simulator itself instead of the ensemble: a slow reference that has search error but no model error.

It is a second simulator, with the official physics, and is set from the controller's estimate. So it is exact only in
the nominal world, and like any planner here it never sees the episode's own state or world.
"""

import numpy as np

from cubeplan.control.planner import Paths, Problem
from cubeplan.control.rollouts import Rollouts
from cubeplan.model.rollout import Context
from cubeplan.model.signals import (
    CHANGE_SIZE,
    CUBE_MOVE,
    PAST_CHANGE,
    State,
    StepResult,
    change_between,
    remember,
    stack,
)
from cubeplan.robot.commands import offset_command
from cubeplan.robot.kinematics import by_finger, by_joint
from cubeplan.robot.limits import LATENCY_STEPS, STEP_S
from cubeplan.settings import CostWeights
from cubeplan.sim.driver import Driver
from cubeplan.sim.engines.bullet import BulletScene
from cubeplan.sim.world import World
from cubeplan.spatial import Array, xyzw_from_rotation
from cubeplan.task.box import CUBE, Box
from cubeplan.task.pose import Pose


class SimulatorDynamics:
    """A planner's `Dynamics`. The rollout step still gives the prior's actions and the costs."""

    def __init__(self, period_steps: int, box: Box = CUBE) -> None:
        self._period_steps = period_steps
        self._scene = BulletScene(World(), np.array([0, 0, box.half_size_m[2], 0, 0, 0, 1]), box)

    def __call__(self, problem: Problem, sequences: Array) -> Paths:
        self.place(problem.present)
        start, paths = self.advance(problem.present, problem.offsets_rad), []
        certain = CostWeights.of(problem.context.weights).model_copy(update={"alpha": 0.0}).vector()
        context = problem.context._replace(correction=np.zeros(CHANGE_SIZE), weights=certain)
        with self._scene.checkpoint() as rewind:
            for sequence in sequences:
                rewind()
                state, steps = start, []
                for residual in sequence:
                    result = self._step(problem.rollouts, context, state, residual)
                    state = result.state
                    steps.append(Paths.of(state, result))
                paths.append(stack(steps))
        return stack(paths)

    def place(self, state: State) -> None:
        """The cube's speed is its mean over the last step."""
        twist = state.history[0, PAST_CHANGE][CUBE_MOVE.start :] / (self._period_steps * STEP_S)
        self._scene.place_joints(by_finger(state.angles_rad), by_finger(state.velocities_rad_s))
        self._scene.place_cube(np.append(state.position_m, xyzw_from_rotation(state.rotation)), twist)

    def advance(self, state: State, offsets_rad: Array) -> State:
        """One control step from `state`, which the scene must be in. The last action acts until this one arrives."""
        for offsets, steps in (state.loads_rad, LATENCY_STEPS), (offsets_rad, self._period_steps - LATENCY_STEPS):
            driver = Driver(offset_command(state.angles_rad, offsets))
            for _ in range(steps):
                self._scene.step([joint[0] for joint in driver.apply(*self._scene.joints())])
        angles_rad, velocities_rad_s = (by_joint(np.array(values)) for values in self._scene.joints())
        cube = Pose.from_xyzw(*np.split(self._scene.cube_pose(), [3]))
        loads_rad = offsets_rad - (angles_rad - state.angles_rad)
        after = State(
            angles_rad,
            velocities_rad_s,
            loads_rad,
            cube.position_m,
            cube.rotation,
            None,
            state.half_size_m,
            state.beliefs,
        )
        return after._replace(history=remember(state.history, offsets_rad, change_between(state, after)))

    def _step(self, rollouts: Rollouts, context: Context, state: State, residual: Array) -> StepResult:
        predicted = rollouts.step(context, state, residual)
        after = self.advance(state, predicted.offsets_rad)
        # Corrected by exactly its error, the model gives the cost of what really happened.
        exact = context._replace(correction=change_between(state, after) - predicted.change)
        return rollouts.step(exact, state, residual)._replace(state=after)
