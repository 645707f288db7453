"""From jobs to a world, with each figure's error and what the jobs left open."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cubeplan.errors import CubeplanError
from cubeplan.files import AnyPath
from cubeplan.learn.identification import sensors
from cubeplan.learn.identification.calibration import (
    calibration_figures,
    calibration_of,
    fit_calibration,
    rough_calibration,
)
from cubeplan.learn.identification.drives import Drives, drive_figures, fit_drives
from cubeplan.learn.identification.figures import FITTED, Finding, blurred, judge, world_of
from cubeplan.learn.identification.forces import TipForces, finger_friction, table_friction, weigh
from cubeplan.learn.identification.recording import Recording
from cubeplan.learn.identification.regression import Measured
from cubeplan.learn.identification.replay import Replay, trusted
from cubeplan.logs.job import Job, read_jobs
from cubeplan.sim.world import World
from cubeplan.task.box import CUBE, Box

MOST_SECONDS = 1200  # Of robot time. More would take longer, and tell little more.

_PASSES = 2  # The first finds the touches with the joints uncalibrated.
_FEWEST_FRAMES = 10
_INTERPOLATED_NOISE = (2 / 3) ** 0.5  # Of a pose between two frames, on average, as a fraction of one frame's.


@dataclass(frozen=True)
class Twin:
    world: World
    findings: dict[str, Finding]  # By the world's keys.
    jobs: list[str]
    duration_s: float
    box: Box

    def to_json(self) -> dict[str, Any]:
        findings = self.findings.items()
        return {
            "world": self.world.model_dump(mode="json", exclude_none=True),
            "errors": {key: finding.error for key, finding in findings if finding.determined},
            "undetermined": {key: finding.doubt for key, finding in findings if not finding.determined},
            "jobs": self.jobs,
            "duration_s": self.duration_s,
        }


class _Source(NamedTuple):
    """What is kept of a usable job."""

    path: str
    recording: Recording
    box: Box
    robot: str | None
    coarse: bool  # Its log lacks most steps.


def identify(
    job_paths: Sequence[AnyPath],
    *,
    robot: str | None = None,
    box: Box = CUBE,
    notify: Callable[[str], None] = lambda note: None,
) -> Twin:
    """`robot` chooses the jobs of one robot, by name. `box` is for jobs without records. `notify` hears of skips."""
    sources, robots = list[_Source](), set[str | None]()
    for path, job in read_jobs(job_paths, lambda error: notify(f"skipped {error}"), box):
        robots.add(job.robot_name)
        if robot not in (None, job.robot_name):
            continue
        if sum(source.recording.duration_s for source in sources) >= MOST_SECONDS:
            notify(f"stopped before {path}, as {MOST_SECONDS // 60} minutes of robot time are enough")
            break
        try:
            sources.append(_Source(str(path), _recording(job), job.box, job.robot_name, job.measured_every > 1))
        except CubeplanError as error:
            notify(f"skipped {path}: {error}")
    if not sources:
        names = ", ".join(_named(robots)) or "no named robot"
        raise CubeplanError("no usable job" + (f" of the robot {robot!r}; the jobs are of {names}" if robot else ""))
    box = _one_box(sources)
    if len(used := _named(source.robot for source in sources)) > 1:
        notify(f"the jobs are of {', '.join(used)}, so the twin is their average; --robot NAME chooses one")
    parts, paths = [source.recording for source in sources], [source.path for source in sources]
    findings = _findings(Recording.join(parts), box, any(source.coarse for source in sources))
    findings["start_radius_m"] = judge("start_radius_m", sensors.start_radius_m(parts))
    duration_s = round(sum(part.duration_s for part in parts), 1)
    return Twin(world_of(findings, box), {key: findings[key] for key in FITTED}, paths, duration_s, box)


def _named(robots: Iterable[str | None]) -> list[str]:
    return sorted(set(filter(None, robots)))


def _one_box(sources: list[_Source]) -> Box:
    """Only the size has to agree: the mass that a controller is told may be corrected from one job to the next."""
    *others, last = sources
    for other in others:
        if other.box.size_m != last.box.size_m:
            raise CubeplanError(
                f"{other.path} had a box of {other.box}, and {last.path} one of {last.box}; give the jobs of one object"
            )
    return last.box


def _recording(job: Job) -> Recording:
    recording = Recording.of_job(job)
    if len(trusted(recording.frames).time_s) < _FEWEST_FRAMES:
        raise CubeplanError(f"the camera saw the object in fewer than {_FEWEST_FRAMES} frames")
    return recording


def _findings(recording: Recording, box: Box, coarse: bool) -> dict[str, Finding]:
    calibration = rough_calibration(recording, box)
    replay = Replay(recording, calibration, box)
    for _ in range(_PASSES):
        drives_fit = fit_drives(replay)
        drives = Drives.of(drives_fit.values)
        calibration_fit = fit_calibration(recording, replay, TipForces(replay, drives), calibration.delay_s)
        calibration = calibration_of(calibration_fit.values)
        replay = Replay(recording, calibration, box)

    figures = drive_figures(drives_fit) | calibration_figures(calibration_fit)
    figures |= sensors.timing_figures(recording, figures["camera_delay_ms"]) | sensors.confidence_figures(recording)
    figures |= sensors.pose_error_figures(recording, replay, calibration.delay_s) | sensors.velocity_figures(recording)
    findings = {key: judge(key, blurred(key, figure) if coarse else figure) for key, figure in figures.items()}
    return findings | _contact_findings(replay, drives, findings, coarse)


def _contact_findings(replay: Replay, drives: Drives, known: dict[str, Finding], coarse: bool) -> dict[str, Finding]:
    """Forces are only as good as the gain that they are measured with."""
    forces, gain, usual_kg = TipForces(replay, drives), known["motor_gain"], replay.box.mass_kg
    gain_error = gain.error / gain.value if gain.determined else np.inf

    def with_gain_error(measured: Measured) -> Measured:
        return Measured(measured.value, np.hypot(measured.error, gain_error * measured.value))

    # A coarse log hides when joints stick, and their friction then bears a part of the weight.
    missing = "a log of every step" if coarse else ""
    mass = judge("cube_mass", with_gain_error(weigh(replay, forces)), usual_kg, floor_without=missing)
    blur_rad = np.hypot(known["angle_noise_rad"].value * _INTERPOLATED_NOISE, known["pose_wander_rad"].value)
    grip, slipped = finger_friction(replay, forces, blur_rad)
    return {
        "cube_mass": mass,
        "finger_friction": judge(
            "finger_friction", with_gain_error(grip), floor_without="" if slipped else "tips that slip"
        ),
        "table_friction": judge("table_friction", with_gain_error(table_friction(replay, forces, mass.value))),
    }
