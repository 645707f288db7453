"""Job folders, as the portal and `cubeplan simulate` leave them, and the public datasets' jobs."""

import json
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from cubeplan.errors import CubeplanError
from cubeplan.files import AnyPath, new_file
from cubeplan.logs.assumed_object import CUBOID_ADVICE
from cubeplan.logs.camera_log import CameraLog, read_camera_log, read_frames, write_camera_log
from cubeplan.logs.files import MAX_JSON_BYTES, blaming, open_log
from cubeplan.logs.public import offline_rl, rrc2020
from cubeplan.logs.records_header import recorded_box
from cubeplan.logs.robot_binary import read_robot_binary, write_robot_binary
from cubeplan.logs.robot_log import RobotLog
from cubeplan.logs.robot_text import FIRST_COLUMN, read_robot_text
from cubeplan.spatial import Array
from cubeplan.task.box import CUBE, CUBOID, Box
from cubeplan.task.box_range import parse_box
from cubeplan.task.goal import Goal, goal_from_portal
from cubeplan.task.portal_json import parse_json

ROBOT_FILE, CAMERA_FILE = "robot_data.dat", "camera_data.dat"
GOAL_FILE, INFO_FILE, REPORT_FILE = "goal.json", "info.json", "report.json"
FAILURE_FILE = "error_report.txt"  # Written instead of the report if the clone, the goal or the build fails.

_ROBOT_FILES = (ROBOT_FILE, "robot_data.csv", "robot_data.csv.gz")
_JOB_FILES = (*_ROBOT_FILES, CAMERA_FILE, INFO_FILE, REPORT_FILE, FAILURE_FILE)


@dataclass(frozen=True)
class Job:
    """What a job's files say. None stands for what a missing file would have told.

    The robot's log always has a row for every 1 ms step. An episode of the 2022 datasets was observed only at rows 0,
    20, 40 and so on, and says so by `measured_every` = 20. Its other rows' position, velocity, torque and tip force are
    linear interpolations: fit to `[::measured_every]` alone. `desired.torque` is exact at every row, with no position
    target. `applied.torque` is that less the driver's damping of the interpolated velocity, so an estimate. Time counts
    from 0. A frame's `captured_s` comes from its age, and its `published_s` is known to 10 ms either way.
    """

    robot: RobotLog
    camera: CameraLog
    goal: Goal | None
    backend_error: bool | None = None
    user_returncode: int | None = None
    robot_name: str | None = None
    git_revision: str | None = None
    scored_on_raw_pose: bool = False  # So it was in 2020; since then the filtered pose counts.
    measured_every: int = 1  # Rows.
    box: Box = CUBE

    @property
    def scored_pose(self) -> Array:
        """The camera's poses that the platform's scorer uses for this job."""
        return self.camera.raw_pose if self.scored_on_raw_pose else self.camera.filtered_pose


def find_jobs(paths: Iterable[AnyPath]) -> list[Path]:
    """`paths` without repeats, with each folder of jobs or dataset replaced by its jobs, in order of their numbers."""
    found: dict[Path, Path] = {}
    for path in map(Path, paths):
        # A download gathers in a hidden folder until it is complete.
        inside = [] if _is_job(path) else [child for child in path.glob("[!.]*") if _is_job(child)]
        for job_path in sorted(inside, key=lambda child: (len(child.name), child.name)) or [path]:
            for part in offline_rl.episode_paths(job_path) or [job_path]:
                found.setdefault(part.resolve(), part)
    return list(found.values())


def read_jobs(
    paths: Iterable[AnyPath], on_error: Callable[[CubeplanError], None], box: Box = CUBE
) -> Iterator[tuple[Path, Job]]:
    """Read the jobs under `paths` one at a time. A bad one goes to `on_error` and does not stop the others."""
    for path in find_jobs(paths):
        try:
            yield path, read_job(path, box)
        except CubeplanError as error:
            on_error(error)


def read_job(folder: AnyPath, box: Box = CUBE) -> Job:
    """Read everything but the images. Only the robot's log has to be there, and it may be given instead of a folder.

    So may a job of the 2020 dataset, `ID.zip`, or an episode of a 2022 dataset, `NAME.zarr/NUMBER`.
    The object is the one that the job's records or its `info.json` name, or else `box`.
    """
    folder = Path(folder)
    if rrc2020.is_archive(folder):
        robot, camera, goal, robot_name = rrc2020.read_archive(folder, box)
        return Job(robot, camera, goal, robot_name=robot_name, scored_on_raw_pose=True, box=box)
    if offline_rl.is_dataset(folder) or offline_rl.is_dataset(folder.parent):
        robot, camera, goal, robot_name = offline_rl.read_episode(folder, box)
        return Job(
            robot,
            camera,
            goal,
            robot_name=robot_name,
            scored_on_raw_pose=True,
            measured_every=offline_rl.PERIOD_STEPS,
            box=box,
        )
    if folder.is_file():
        if folder.name in (CAMERA_FILE, GOAL_FILE, INFO_FILE, REPORT_FILE):
            raise CubeplanError(f"{folder}: only a part of a job; name its folder")
        return Job(_read_robot_log(folder)[0], CameraLog.empty(), goal=None, box=box)
    robot_path = _find_robot_log(folder)
    report = _read_fields(folder / REPORT_FILE, backend_error=bool, user_returncode=int)
    info = _read_fields(folder / INFO_FILE, robot_name=str, git_revision=str, object=dict)
    if simulated := info.pop("object", None):
        with blaming(folder / INFO_FILE):
            box = parse_box(simulated.get("size_m"), simulated.get("mass_kg"))
    portal_goal, box = _read_json(folder / GOAL_FILE), recorded_box(folder) or box
    with blaming(folder / GOAL_FILE):
        goal = _parse_goal(portal_goal, box)
    robot, is_2020 = _read_robot_log(robot_path)
    if is_2020 is None:  # The text form has not changed, but only 2020's portal put the difficulty at the top.
        is_2020 = isinstance(portal_goal, dict) and "difficulty" in portal_goal
    camera = read_camera_log(folder / CAMERA_FILE) if (folder / CAMERA_FILE).exists() else CameraLog.empty()
    return Job(robot, camera, goal, **report, **info, scored_on_raw_pose=is_2020, box=box)


def read_images(folder: AnyPath) -> Iterator[Array]:
    """Stream each frame's three Bayer mosaics, `[3, rows, columns]`."""
    if rrc2020.is_archive(folder := Path(folder)):
        return rrc2020.read_images(folder)
    return (frame.images for frame in read_frames(folder / CAMERA_FILE))


def require_no_job(folder: AnyPath) -> None:
    """Refuse a folder that `write_job` would refuse, so that a caller can fail before it simulates."""
    folder = Path(folder)
    if folder.exists() and not folder.is_dir():
        raise CubeplanError(f"{folder} is a file, not a folder for a job")
    for name in (*_JOB_FILES, GOAL_FILE):
        if (folder / name).exists():
            raise CubeplanError(f"{folder} already holds a job's {name}; choose another folder")


def write_job(folder: AnyPath, job: Job) -> None:
    """Write a job in the portal's newest format, with placeholder images. `user/` may be there already."""
    folder = Path(folder)
    require_no_job(folder)
    with new_file(folder / ROBOT_FILE) as draft:
        write_robot_binary(draft, job.robot)
    with new_file(folder / CAMERA_FILE) as draft:
        write_camera_log(draft, job.camera)
    documents: dict[str, dict[str, Any]] = {
        GOAL_FILE: {"goal": job.goal.to_portal() if job.goal else None},
        INFO_FILE: {
            "git_revision": job.git_revision,
            "robot_name": job.robot_name,
            "timestamp": time.asctime(),
            "object": asdict(job.box),  # Not the portal's. A user's controller leaves no records that would name it.
        },
        REPORT_FILE: {"backend_error": job.backend_error, "user_returncode": job.user_returncode},  # Last, as there.
    }
    for name, document in documents.items():
        with new_file(folder / name) as draft:
            draft.write_text(json.dumps(document, indent=4) + "\n", encoding="utf-8")


def _is_job(folder: Path) -> bool:
    is_public = rrc2020.is_archive(folder) or offline_rl.is_dataset(folder)
    return is_public or any((folder / name).exists() for name in _JOB_FILES)


def _find_robot_log(folder: Path) -> Path:
    for name in _ROBOT_FILES:
        if (folder / name).exists():
            return folder / name
    if (folder / FAILURE_FILE).exists():
        raise CubeplanError(f"{folder}: the job failed before the robot started; see its {FAILURE_FILE}")
    if _is_job(folder):
        raise CubeplanError(f"{folder}: no {ROBOT_FILE}; the job sent no action, or the download is incomplete")
    if folder.is_dir():
        raise CubeplanError(f"{folder}: not a job folder, as it has no {ROBOT_FILE}")
    raise CubeplanError(f"{folder}: no such file or folder")


def _parse_goal(portal_goal: Any, box: Box) -> Goal | None:
    try:
        return goal_from_portal(portal_goal, box=box)
    except CubeplanError as error:
        advice = ""
        with suppress(CubeplanError):
            goal_from_portal(portal_goal, box=CUBOID)
            advice = f"; {CUBOID_ADVICE}"
        raise CubeplanError(f"{error}{advice}") from None


def _read_robot_log(path: Path) -> tuple[RobotLog, bool | None]:
    """The log, and whether it is from 2020, if its form tells."""
    with open_log(path) as stream:
        is_text = FIRST_COLUMN.encode() in stream.read(100) or not {".csv", ".txt"}.isdisjoint(path.suffixes)
        stream.seek(0)
        return (read_robot_text(stream), None) if is_text else read_robot_binary(stream)


def _read_json(path: Path) -> Any:
    if not path.exists():
        return None
    with open_log(path) as stream:
        content = stream.read(MAX_JSON_BYTES + 1)
        if len(content) > MAX_JSON_BYTES:
            raise CubeplanError(f"over the limit of {MAX_JSON_BYTES:,} bytes")
    try:
        return parse_json(content, str(path))
    except CubeplanError as error:
        raise CubeplanError(f"{error}; download it again, or remove it to do without") from None


def _read_fields(path: Path, **types: type) -> dict[str, Any]:
    """Those of the named fields that a JSON object has."""
    document = _read_json(path)
    if not isinstance(document, dict | None):
        raise CubeplanError(f"{path}: expected a JSON object")
    fields = {name: value for name, value in (document or {}).items() if name in types and value is not None}
    for name, value in fields.items():
        if type(value) is not types[name]:
            raise CubeplanError(f"{path}: {name} must be of type {types[name].__name__}, not {value!r:.40}")
    return fields
