"""A drawing of the arena, the fingers, the cube and its goal, from the logged numbers alone."""

from dataclasses import dataclass
from itertools import compress

import numpy as np
from PIL import Image, ImageDraw

from cubeplan.robot.kinematics import TIP_RADIUS_M, Fingers, by_joint
from cubeplan.spatial import Array
from cubeplan.task.arena import ARENA_RADIUS_M
from cubeplan.task.box import CUBE, Box
from cubeplan.task.pose import Pose

BACKGROUND, INK, FAINT = "#ffffff", "#1f2933", "#c3cad3"

_TABLE, _SHADOW, _LINK = "#eef1f4", "#d5dae0", "#7b8794"
FACE_COLOURS = ("#d55e00", "#56b4e9", "#009e73", "#cc79a7", "#0072b2", "#f0c419")  # +x, -x, +y, -y, +z, -z
_OVERSAMPLING = 2  # Pillow does not smooth the edges of shapes.
_NORMALS = np.array([sign * axis for axis in np.eye(3) for sign in (1, -1)])
_SQUARE = [(1, 1), (1, -1), (-1, -1), (-1, 1)]
UNIT_FACES = np.array([[n + a * np.roll(n, 1) + b * np.roll(n, 2) for a, b in _SQUARE] for n in _NORMALS])
_RIM_M = ARENA_RADIUS_M * np.array([[np.cos(angle), np.sin(angle), 0] for angle in np.linspace(0, 2 * np.pi, 72)])


@dataclass(frozen=True)
class Scene:
    joint_angles_rad: Array  # [9]
    cube: Pose | None
    goal: Pose | None
    orientation_counts: bool
    box: Box = CUBE


@dataclass(frozen=True)
class View:
    """A parallel projection that looks along +y, down by `elevation_rad`, at a point above the arena's centre."""

    elevation_rad: float
    centre_height_m: float
    width_m: float

    @property
    def axes(self) -> Array:
        """Rows: rightward, downward, and towards the viewer."""
        sin, cos = np.sin(self.elevation_rad), np.cos(self.elevation_rad)
        return np.array([[1, 0, 0], [0, -sin, -cos], [0, -cos, sin]])


FROM_ABOVE = View(np.pi / 2, 0.0, 0.44)
FROM_THE_SIDE = View(np.radians(25), 0.06, 0.41)


def draw_scene(scene: Scene, view: View, side_px: int) -> Image.Image:
    canvas = _Canvas(view, side_px * _OVERSAMPLING)
    canvas.polygon(_RIM_M, _TABLE, FAINT)
    fingers = []
    if np.isfinite(scene.joint_angles_rad).all():
        kinematics = Fingers(by_joint(scene.joint_angles_rad))
        fingers = list(zip(kinematics.tips_m.T, (kinematics.tips_m + kinematics.lower_links_m()).T, strict=True))
    cube_depth_m = canvas.depth_m(scene.cube.position_m) if scene.cube else 0.0
    behind = [canvas.depth_m(tip_m) < cube_depth_m for tip_m, _ in fingers]
    if scene.cube:
        for corners_m in _faces_m(scene.cube, scene.box):
            canvas.polygon(corners_m * [1, 1, 0], _SHADOW, _SHADOW)
    for finger in compress(fingers, behind):
        canvas.finger(*finger)
    if scene.cube:
        for corners_m, colour in canvas.visible_faces(scene.cube, scene.box):
            canvas.polygon(corners_m, colour, INK)
    for finger in compress(fingers, np.logical_not(behind)):
        canvas.finger(*finger)
    if scene.goal:
        _draw_goal(canvas, scene.goal, scene.box, scene.orientation_counts)
    return canvas.image.reduce(_OVERSAMPLING)


def scored_faces(box: Box) -> slice:
    """Those whose place level 4 scores. A box that is no cube may roll about its scored axis."""
    return slice(None) if (axis := box.scored_axis) is None else slice(2 * axis, 2 * axis + 2)


def _draw_goal(canvas: "_Canvas", goal: Pose, box: Box, orientation_counts: bool) -> None:
    """The box's outline with a dot of each scored face's colour, or only a mark if any orientation will do."""
    canvas.line(np.array([goal.position_m * [1, 1, 0], goal.position_m]), _LINK, 0.001)
    if not orientation_counts:
        canvas.disc(goal.position_m, 0.006, BACKGROUND)
        canvas.disc(goal.position_m, 0.002, INK)
        return
    for corners_m, colour in canvas.visible_faces(goal, box):
        canvas.polygon(corners_m, None, INK)
        if colour in FACE_COLOURS[scored_faces(box)]:
            canvas.disc(corners_m.mean(0), 0.005, colour)


def _faces_m(pose: Pose, box: Box) -> Array:
    return pose.position_m + (UNIT_FACES * box.half_size_m) @ pose.rotation.T


class _Canvas:
    """Draws shapes that are given in the world's coordinates."""

    def __init__(self, view: View, side_px: int) -> None:
        self.image = Image.new("RGB", (side_px, side_px), BACKGROUND)
        self._draw, self._view, self._px_per_m = ImageDraw.Draw(self.image), view, side_px / view.width_m

    def depth_m(self, point_m: Array) -> float:
        """Greater for points nearer the viewer."""
        return float(point_m @ self._view.axes[2])

    def visible_faces(self, pose: Pose, box: Box) -> list[tuple[Array, str]]:
        faces = zip(_faces_m(pose, box), FACE_COLOURS, _NORMALS @ pose.rotation.T, strict=True)
        return [(corners_m, colour) for corners_m, colour, normal in faces if self.depth_m(normal) > 1e-3]

    def polygon(self, corners_m: Array, fill: str | None, outline: str) -> None:
        if fill:
            self._draw.polygon(self._pixels(corners_m), fill)
        self.line(np.vstack([corners_m, corners_m[:1]]), outline, 0.0012)

    def line(self, points_m: Array, colour: str, width_m: float) -> None:
        self._draw.line(self._pixels(points_m), colour, round(width_m * self._px_per_m))

    def disc(self, centre_m: Array, radius_m: float, colour: str) -> None:
        self._draw.circle(self._pixels(centre_m), radius_m * self._px_per_m, colour, INK, _OVERSAMPLING)

    def finger(self, tip_m: Array, elbow_m: Array) -> None:
        self.line(np.array([elbow_m, tip_m]), _LINK, TIP_RADIUS_M)
        self.disc(elbow_m, TIP_RADIUS_M * 0.7, _LINK)
        self.disc(tip_m, TIP_RADIUS_M, INK)

    def _pixels(self, points_m: Array) -> list[float]:
        flat_m = (points_m - [0, 0, self._view.centre_height_m]) @ self._view.axes[:2].T
        return (flat_m * self._px_per_m + self.image.width / 2).ravel().tolist()
