"""Exports, videos and the report, read back with other tools."""

import csv
import json
import sys
from dataclasses import replace
from html.parser import HTMLParser

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageDraw
from typer.testing import CliRunner

from cubeplan.cli.main import app
from cubeplan.errors import CubeplanError
from cubeplan.logs.camera_log import read_frames
from cubeplan.logs.export import export_job
from cubeplan.logs.job import find_jobs, read_job, write_job
from cubeplan.logs.records import read_records
from cubeplan.logs.replay import PANEL_PX, demosaic, write_replay
from cubeplan.logs.report import write_report
from cubeplan.logs.scene import FROM_ABOVE, Scene, draw_scene
from cubeplan.logs.video import video_writer
from cubeplan.task.box import CUBE, CUBOID
from cubeplan.task.pose import Pose
from tests.logs.portal_files import (
    RESTING,
    RESTING_COST,
    TEXT_COLUMNS,
    UNDETECTED,
    add_records,
    camera_bytes,
    make_job,
    robot_bytes,
    step_values,
)


def run(command, job, output, *options):
    arguments = ["logs", command, str(job), "--output", str(output), *options]
    assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
    return output


def video_frames(path):
    capture, frames = cv2.VideoCapture(str(path)), []
    while (frame := capture.read()[1]) is not None:
        frames.append(frame[..., ::-1])
    return np.array(frames)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.texts = [], [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.texts.append(data.strip())


def test_csv_has_the_loggers_columns_and_reads_back_exactly(tmp_path):
    job = make_job(tmp_path / "job", camera=camera_bytes(first_step=9.5))
    rows = list(csv.DictReader(run("export", job, tmp_path / "out.csv").read_text().splitlines()))
    assert list(rows[0])[:106] == TEXT_COLUMNS
    assert [(row["camera_frame"], row["cube_position_2"]) for row in rows[9:11]] == [("-1", "nan"), ("0", "0.0325")]
    assert sum(float(row["reward"]) for row in rows) == pytest.approx(-500 * RESTING_COST)
    assert_array_equal(read_job(tmp_path / "out.csv").robot.desired.kp, [step_values(s)[48:57] for s in range(500)])
    assert np.loadtxt(tmp_path / "out-camera.csv", delimiter=",", skiprows=1)[:, 2:].tolist() == [RESTING * 2] * 6


def test_npz_loads_without_pickle(tmp_path):
    with np.load(run("export", make_job(tmp_path), tmp_path / "out.npz"), allow_pickle=False) as file:
        arrays = dict(file)
    assert arrays["format_version"] == 1
    assert_array_equal(arrays["applied_action_torque"], [step_values(step)[66:75] for step in range(500)])
    assert arrays["camera_raw_position"].tolist() == [RESTING[:3]] * 6
    assert_allclose(arrays["reward"], -RESTING_COST)


@pytest.mark.parametrize(("command", "name"), [("export", "a.npz"), ("replay", "a.mp4"), ("report", "a.html")])
def test_a_bare_robot_log_works_and_outputs_are_replaced_only_on_request(tmp_path, command, name):
    log, output = tmp_path / "log.dat", tmp_path / name
    log.write_bytes(robot_bytes(range(1)))
    output.write_text("mine")
    with pytest.raises(CubeplanError, match="already exists"):
        run(command, log, output)
    assert output.read_text() == "mine"
    assert run(command, log, output, "--overwrite").stat().st_size > 1000
    assert set(tmp_path.iterdir()) == {log, output}


@pytest.mark.parametrize("command", ["export", "replay", "report"])
def test_an_unknown_suffix_is_refused(tmp_path, command):
    with pytest.raises(CubeplanError, match="must end in"):
        run(command, make_job(tmp_path), tmp_path / "out.xyz")


def test_a_missing_library_names_its_extra(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "cubeplan.logs.replay")
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(CubeplanError, match=r"needs av.*\[show\]"):
        run("replay", tmp_path, tmp_path / "a.mp4")


@pytest.mark.parametrize("name", ["a.mp4", "a.gif"])
def test_videos_keep_their_frames_and_colours(tmp_path, name):
    colours = [(200, 30, 30), (30, 200, 30), (30, 30, 200)]
    with video_writer(tmp_path / name, 10) as append:
        for colour in colours:
            append(np.full((33, 47, 3), colour, np.uint8))
    assert_allclose(video_frames(tmp_path / name)[:, 16, 20], colours, atol=6)


def test_an_interrupted_video_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), video_writer(tmp_path / "a.mp4", 10) as append:
        append(np.zeros((16, 16, 3), np.uint8))
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


def test_colours_match_the_platforms_conversion():
    mosaic = np.tile(np.array([[200, 120], [120, 40]], np.uint8), (8, 8))
    assert_array_equal(np.asarray(demosaic(mosaic)), cv2.cvtColor(mosaic, cv2.COLOR_BayerBG2BGR)[..., ::-1])


def test_replay_shows_each_cameras_image_from_its_capture_on(tmp_path):
    camera = camera_bytes(
        [UNDETECTED, *[RESTING] * 5], first_step=150, side=8, pixel_of=lambda f, c: (50 + 40 * f) * (c == 1)
    )
    frames = video_frames(run("replay", make_job(tmp_path, camera=camera), tmp_path / "a.mp4"))
    assert frames.shape == (5, 2 * PANEL_PX, 3 * PANEL_PX, 3)
    assert_allclose(frames[:, 100, PANEL_PX + 100, 0], [0, 50, 90, 130, 170], atol=4)
    assert frames[:, 100, 100].max() < 4


def test_replay_without_images_draws_the_scene(tmp_path):
    add_records(make_job(tmp_path, difficulty=4))
    with Image.open(run("replay", tmp_path, tmp_path / "a.gif", "--speed", "2")) as gif:
        assert (gif.n_frames, gif.size) == (3, (3 * PANEL_PX, PANEL_PX))


def test_from_above_x_is_rightward_and_y_upward():
    cube = Pose(np.array([0.11, 0.055, 0.0325]), np.eye(3))
    red, _, blue = np.asarray(draw_scene(Scene(np.full(9, np.nan), cube, None, False), FROM_ABOVE, 440), int).T
    assert_allclose(np.argwhere(blue - red > 100).mean(0), [220 + 110, 220 - 55], atol=1.5)


@pytest.mark.parametrize(("box", "has_dot"), [(CUBE, True), (CUBOID, False)])
def test_a_goal_marks_its_top_face_only_if_that_is_scored(box, has_dot):
    scene = Scene(np.full(9, np.nan), None, Pose(np.array([0, 0, 0.08]), np.eye(3)), True, box)
    red, _, blue = np.asarray(draw_scene(scene, FROM_ABOVE, 440), int).T
    assert (blue - red > 100).any() == has_dot


def test_a_replay_shows_the_time_and_the_stage(tmp_path, monkeypatch):
    add_records(make_job(tmp_path))
    texts = []
    monkeypatch.setattr(ImageDraw.ImageDraw, "text", lambda _, place, text, *style, **more: texts.append(text))
    run("replay", tmp_path, tmp_path / "a.gif")
    assert {"0.3 s", "lift"} <= set(texts)


@pytest.mark.parametrize("changes", [{}, {"goal": None}], ids=["goal", "no goal"])
def test_a_replay_draws_the_jobs_box(tmp_path, changes):
    job = replace(read_job(make_job(tmp_path), CUBOID), **changes)
    job.robot.position[:] = np.nan
    write_replay(tmp_path, job, [], tmp_path / "a.gif", speed=10)
    red, _, blue = video_frames(tmp_path / "a.gif")[0, :, PANEL_PX : 2 * PANEL_PX].astype(int).T
    outlined_px = np.ptp(np.argwhere(blue - red > 100), axis=0) + 2
    assert_allclose(outlined_px, np.array([0.02, 0.08]) * PANEL_PX / FROM_ABOVE.width_m, atol=1.5)


def test_paths_may_be_strings(tmp_path):
    add_records(make_job(tmp_path / "job", camera=camera_bytes(side=8)))
    folder = str(tmp_path / "job")
    job, records = read_job(folder), read_records(folder)
    assert (find_jobs([folder]), len(records)) == ([tmp_path / "job"], 5)
    assert len(list(read_frames(f"{folder}/camera_data.dat"))) == 6
    write_job(f"{tmp_path}/copy", job)
    export_job(job, f"{tmp_path}/a.npz")
    write_replay(folder, job, records, f"{tmp_path}/a.gif", speed=10)
    write_report(folder, job, [], f"{tmp_path}/a.html")
    assert {path.name for path in tmp_path.iterdir()} == {"job", "copy", "a.npz", "a.gif", "a.html"}


def test_the_report_is_complete_self_contained_and_keeps_text_as_text(tmp_path):
    job = make_job(tmp_path / "<i>&job", camera=camera_bytes([UNDETECTED, *[RESTING] * 5]), difficulty=4)
    add_records(job, stage="<b>$x^$", warning="<script>alert(1)</script>")
    page = Page(run("report", job, tmp_path / "a.html"))
    titles = {"Reward and expected cost", "Stages", "Position against the goal", "Uncertainty", "Camera confidence"}
    titles |= {"Where the points went", "Torque", "Joint speed", "Estimate against the camera"}
    assert titles | {"Planning time", "control step", "angle (°)", "-200.0"} <= set(page.texts)
    shown = [text for text in page.texts if text]
    assert [shown[shown.index(label) + 1] for label in ("Success", "Exit status")] == ["no", "ok"]
    assert {"Job <i>&job", "<b>$x^$"} <= set(page.texts)
    assert "The controller warned at step 0 and at 4 more: '<script>alert(1)</script>'" in page.texts
    assert (page.tags.count("script"), page.tags.count("b"), page.tags.count("i")) == (1, 0, 0)
    assert all(link.startswith(("#", "data:")) for link in page.links)


def test_a_comparison_names_the_loser_and_what_differs(tmp_path):
    first, second = make_job(tmp_path / "<i>a"), make_job(tmp_path / "b", difficulty=4)
    for job, samples in ((first, 64), (second, "<b>")):
        add_records(job, header={"settings": {"planner": {"samples": samples, "horizon": 8}}})
    page = Page(run("report", first, tmp_path / "a.html", "--against", str(second)))
    shown = [text for text in page.texts if text]
    assert "Job b lost 50 points more than job <i>a." in shown
    assert "The goals differ, which alone can explain a difference." in shown
    assert shown[shown.index("planner.samples") :][1:3] == ["64", '"<b>"']
    assert "planner.horizon" not in shown
    assert (page.tags.count("svg"), page.tags.count("b"), page.tags.count("i")) == (4, 0, 0)


@pytest.mark.parametrize("line", ['{"format_version"', '{"step": 100'], ids=["header", "record"])
def test_damaged_records_do_not_cost_the_rest_of_a_job(tmp_path, line):
    path = add_records(job := make_job(tmp_path / "job"))
    path.write_text(path.read_text().replace(line, "?"))
    for options in ([], ["--against", str(job), "--overwrite"]):
        page = run("report", job, tmp_path / "a.html", *options)
        assert "records cannot be read" in " ".join(Page(page).texts)
    result = CliRunner().invoke(app, ["logs", "replay", str(job), "-o", str(tmp_path / "a.gif"), "--speed", "10"])
    assert (result.exit_code, "is not valid JSON; going on without" in result.stderr) == (0, True)


@pytest.mark.filterwarnings("error")
def test_the_report_copes_with_records_that_have_no_plan(tmp_path):
    add_records(make_job(tmp_path), plan=[], expected_costs=[], uncertainty_m=float("nan"), samples=0)
    assert {"Reward", "Stages"} <= set(Page(run("report", tmp_path, tmp_path / "a.html")).texts)


def test_any_double_survives_a_csv_export_bit_for_bit(tmp_path):
    job = read_job(make_job(tmp_path, robot_bytes(range(1001))))
    doubles = np.random.default_rng(0).integers(2**64, size=(1001, 9), dtype=np.uint64).view(float)
    doubles[np.isnan(doubles)] = np.nan
    doubles[-1] = [0.0, -0.0, np.inf, -np.inf, np.nan, 5e-324, 1e-5, 1e22, 0.1 + 0.2]
    job.robot.velocity[:] = doubles
    path, _ = export_job(job, tmp_path / "steps.csv")
    assert read_job(path).robot.velocity.tobytes() == doubles.tobytes()
    assert ",0.0,-0.0,inf,-inf,nan," in path.read_text().splitlines()[-1]


@pytest.mark.parametrize(("period_steps", "rate"), [(20, "50.0"), (50, "20.0"), (100, "10.0")])
def test_the_report_takes_the_control_period_from_the_records(tmp_path, period_steps, rate):
    path = add_records(make_job(tmp_path), count=500 // period_steps)
    header, *lines = path.read_text().splitlines()
    records = [json.dumps(json.loads(line) | {"step": index * period_steps}) for index, line in enumerate(lines)]
    path.write_text("\n".join([header, *records]))
    assert f"{len(records)}, {rate} a second" in Page(run("report", tmp_path, tmp_path / "report.html")).texts
