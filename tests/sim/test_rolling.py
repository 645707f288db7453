import numpy as np

from cubeplan import Goal
from cubeplan.control.strategy.grasps import Load, all_grasps, place_grasps
from cubeplan.control.strategy.rolling import Rolling
from cubeplan.model.signals import stack
from cubeplan.robot.contact import find_contacts
from cubeplan.robot.kinematics import Fingers, by_joint
from cubeplan.robot.limits import MAX_TORQUE_NM
from cubeplan.sim.episode import Simulation
from cubeplan.spatial import rotation_from_rotvec, xyzw_from_rotation
from cubeplan.task.box import CUBE, Box
from cubeplan.task.pose import Pose
from tests.sim.episodes import episode

CUBOID = Box((0.02, 0.08, 0.02), 0.016)


def rolling_between(box, start, end):
    grasps, load = all_grasps(box, 0.5), Load(box.half_size_m, box.mass_kg, 2.0, MAX_TORQUE_NM)
    first, last = (place_grasps(grasps, load, stack([pose])) for pose in (start, end))
    return grasps, Rolling(grasps, box.half_size_m, last), first


def turned(*rotvec):
    return Pose(np.array([0, 0, 0.07]), rotation_from_rotvec(np.array(rotvec, float)))


def test_it_foresees_how_far_tips_roll_in_the_simulator():
    goal = Goal.fixed(4, [0, 0, 0.07], xyzw_from_rotation(turned(0, 0, 0.7).rotation))
    simulation, held = Simulation(episode(4, 1200, goal=goal, config="prior", finger_friction=2.0)), []
    for tick in simulation.run():
        scene, pressing = simulation.robot.scene, tick.decision and tick.decision.sensed.pressing.sum() >= 2
        if pressing:
            pose = Pose.from_xyzw(*np.split(scene.cube_pose(), [3]))
            tips_m = Fingers(by_joint(np.array(scene.joints()[0]))).tips_m
            held.append((pose, find_contacts(tips_m, *pose, CUBE.half_size_m).local_m))
    (start, first_m), (end, last_m) = held[0], held[-1]
    grasps, rolling, placed = rolling_between(CUBE, start, end)
    number = abs(grasps.anchors_m - first_m[..., None]).sum((0, 1)).argmin()
    pinching = grasps.pinching[:, number] == 1
    rolled_m = np.einsum("ftx,xf->ft", rolling.tangents[number], last_m - first_m)[pinching]
    foreseen_m = rolling.tips_m(placed)[number, pinching, 0, :, 0]
    assert np.linalg.norm(foreseen_m - rolled_m) < np.linalg.norm(rolled_m) / 3


def test_only_a_roll_across_a_narrow_face_is_a_risk():
    def risk_s(box, end):
        grasps, rolling, placed = rolling_between(box, turned(0, 0, 0), end)
        pinches_along_x = abs(grasps.faces[0] * grasps.pinching).sum(0) == grasps.pinching.sum(0)
        level = ~grasps.faces[2].any(0)
        return rolling.risks_s(placed)[pinches_along_x & level, 0, 0].min()

    assert risk_s(CUBOID, turned(0, 1, 0)) > 3
    assert risk_s(CUBOID, turned(1, 0, 0)) < 0.5
    assert risk_s(CUBE, turned(0, 1, 0)) == 0
