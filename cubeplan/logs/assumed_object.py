"""The platform's logs do not name the object, so a job can be read with the wrong one."""

import numpy as np

from cubeplan.logs.camera_log import CameraLog
from cubeplan.task.box import CUBOID, Box

CUBOID_ADVICE = (
    f"for phase 3's cuboid, give --object {' '.join(map(str, (*CUBOID.size_m, CUBOID.mass_kg)))}, "
    "or to `run` and `retrain` the `object` settings"
)

_THINNER = 0.6  # The cuboid rests at 0.3 of the cube's height.
_FIRST_FRAMES = 10


def doubt_about(box: Box, camera: CameraLog) -> str | None:
    """Why the camera cannot have seen this box."""
    heights_m = camera.raw_pose[camera.is_seen, 2][:_FIRST_FRAMES]
    if not len(heights_m) or (height_m := np.median(heights_m)) >= _THINNER * box.lowest_height_m:
        return None
    return f"object starts at a height of {height_m * 1000:.0f} mm, too low for a box of {box}; {CUBOID_ADVICE}"
