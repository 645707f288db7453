import json
import subprocess
import sys

import numpy as np
import pytest

from cubeplan.errors import CubeplanError
from cubeplan.logs.job import read_job
from cubeplan.robot.commands import START_COMMAND
from cubeplan.robot.protocol import Command
from cubeplan.sim.driver import Driver
from cubeplan.sim.engine import move_cube, trifinger_simulation
from cubeplan.sim.robot import SimulatedRobot, sample_task
from cubeplan.sim.scene import Scene
from cubeplan.sim.world import NAMED_WORLDS, World, load_world

CENTRED = np.array([0, 0, 0.0325, 0, 0, 0, 1])


@pytest.mark.parametrize("name", ["job-2020", "job-2021", "job-latest"])
def test_driver_reproduces_the_applied_torques_of_sample_jobs(shared, name):
    log = read_job(shared / "samples" / name).robot
    for row in range(0, len(log), 7):
        command = Command(*(getattr(log.desired, part)[row] for part in ("torque", "position", "kp", "kd")))
        applied = Driver(command).apply(log.position[row].tolist(), log.velocity[row].tolist())
        np.testing.assert_allclose([joint[0] for joint in applied], log.applied.torque[row], atol=1e-12)


def test_driver_pulls_a_joint_back_inside_its_limits():
    unset = np.full(9, np.nan)
    driver = Driver(Command(np.full(9, 0.3), unset, np.full(9, 2.0), unset))
    torques = [joint[0] for joint in driver.apply([1.01, 0.5, -2.71] * 3, [0.0, 1.0, 0.0] * 3)]
    np.testing.assert_allclose(torques[:3], [-9 * 0.01, 0.3 - 0.09, 0.3 + 9 * 0.01])


@pytest.mark.parametrize("posture", [[0.45, 0.55, -1.3], [-0.33, 1.0, -0.9]], ids=["into the cube", "into the wall"])
def test_scene_moves_like_the_official_platform(posture):
    official, scene = trifinger_simulation.TriFingerPlatform(), Scene(World(), CENTRED)
    target = np.array([*posture, 0, 0.9, -1.7, 0, 0.9, -1.7])
    for _ in range(700):
        step = official.append_desired_action(official.Action(position=target))
        # The official controller's own law, closed around our scene.
        angles, velocities = np.array(scene.joints())
        finger = official.simfinger
        wanted = (finger.position_gains * (target - angles) - finger.velocity_gains * velocities).clip(-0.396, 0.396)
        scene.step((wanted - finger.safety_kd * velocities).clip(-0.396, 0.396).tolist())
    seen = official.get_robot_observation(step + 1)
    was_blocked = np.abs(seen.position - target)[:3].max() > 0.02
    assert was_blocked or np.hypot(*official.cube.get_state()[0][:2]) > 0.005
    np.testing.assert_allclose(scene.joints()[0], seen.position, atol=2e-3)
    np.testing.assert_allclose(scene.cube_pose(), np.concatenate(official.cube.get_state()), atol=1e-3)


def test_seed_gives_the_challenges_goal():
    goal, start = sample_task(4, 4003, World())
    move_cube.seed(4003)
    official = move_cube.sample_goal(4)
    np.testing.assert_array_equal([*goal.positions_m[0], *goal.xyzw], [*official.position, *official.orientation])
    np.testing.assert_array_equal(start, CENTRED)


def test_commands_take_effect_late_and_poses_are_as_old_as_the_world_says():
    robot, applied = SimulatedRobot(World(camera_delay_ms=200), CENTRED, 0, 1000), []
    robot.watchers.append(lambda step: applied.append(step.desired))
    robot.send(START_COMMAND)
    ages_ms = [round((seen.time_s - seen.camera.captured_s) * 1000) for seen in map(robot.observe, range(300))]
    assert (min(ages_ms), max(ages_ms)) == (200, 299)
    robot.send(Command(*np.zeros((4, 9))))
    assert robot.observe(5000) is None
    assert [command is START_COMMAND for command in applied] == [True] * 302 + [False] * 698


def test_rough_world_and_its_seeds_mean_what_they_mean_to_the_referee(shared):
    script = """
import dataclasses, json, referee, numpy as np
referee.move_cube.seed(5)
goal, _ = referee.sample_task("4")
robot = referee.Robot(referee.WORLDS["rough"], np.random.default_rng(5))
robot.rng.integers(100)
print(json.dumps([dataclasses.asdict(robot.world), goal, robot.photograph()[0].tolist()]))
"""
    reply = subprocess.run([sys.executable, "-Bc", script], cwd=shared / "referee", capture_output=True, check=True)
    world, goal, frame = json.loads(reply.stdout.splitlines()[-1])
    assert World(**world) == NAMED_WORLDS["rough"]
    own_goal, start = sample_task(4, 5, NAMED_WORLDS["rough"])
    assert own_goal.to_portal() == goal
    np.testing.assert_allclose(SimulatedRobot(NAMED_WORLDS["rough"], start, 5, 100).camera.frames[0].raw, frame)


def test_world_files(tmp_path):
    path = tmp_path / "world.json"
    path.write_text('{\n\t"cube_mass": 0.15,\n\t"position_noise_m": 1e-3\n}')
    assert load_world(str(path)) == World(cube_mass=0.15, position_noise_m=0.001)
    path.write_text("cube_mas: 0.15")
    with pytest.raises(CubeplanError, match="did you mean cube_mass"):
        load_world(str(path))
    with pytest.raises(CubeplanError, match="nominal, rough or a YAML or JSON file"):
        load_world("ruogh")
