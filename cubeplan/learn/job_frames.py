"""Which of a job's camera frames can be placed in time."""

import numpy as np

from cubeplan.logs.camera_log import CameraLog

_QUICK_QUANTILE, _SLACK_S = 0.05, 0.02


def without_false_stamps(camera: CameraLog) -> CameraLog:
    """All frames are timed by the quickest, so one that seems far quicker than the rest would shift them all."""
    if not len(camera):
        return camera
    ages_s = camera.published_s - camera.captured_s
    kept = ages_s > np.quantile(ages_s, _QUICK_QUANTILE) - _SLACK_S
    return CameraLog(
        camera.published_s[kept], camera.captured_s[kept], camera.raw_pose[kept], camera.filtered_pose[kept]
    )
