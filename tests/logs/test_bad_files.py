"""A bad file gets one message, which starts with its name and says what is wrong."""

import gzip
import re
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cubeplan.control.runtime.records import RECORDS_FORMAT_VERSION
from cubeplan.errors import CubeplanError
from cubeplan.logs.job import read_job
from cubeplan.logs.records import read_records
from cubeplan.logs.records_header import read_records_header
from tests.logs.portal_files import add_records, camera_bytes, make_job, robot_bytes, robot_lines

ROBOT, CAMERA, LINES = robot_bytes(range(20)), camera_bytes(), robot_lines()
HTML = b"<!DOCTYPE html><title>401 Unauthorized</title>"


def patched(content, offset, layout, *values):
    return content[:offset] + struct.pack(layout, *values) + content[offset + struct.calcsize(layout) :]


def text(lines, encoding="utf-8"):
    return "\n".join(lines).encode(encoding)


BINARY_FAULTS = [
    (lambda content: b"", "empty"),
    (lambda content: HTML, "an HTML page"),
    (lambda content: content[:7], "truncated"),
    (lambda content: content[:-100], "truncated"),
    (lambda content: gzip.compress(content)[:-30], "truncated"),
    (lambda content: gzip.compress(content + bytes(10**6)), "false count"),
    (lambda content: patched(content, 4, "<Q", 3), "false count"),
    (lambda content: patched(content, 4, "<Q", 0), "false count"),
    (lambda content: patched(content, 4, "<Q", 5000), "false count"),
    (lambda content: patched(content, 4, "<Q", 2**60), "over the limit"),
    (lambda content: patched(content, 0, "<I", 9), "log of version"),
    (lambda content: (packed := gzip.compress(content))[:-8] + bytes(4) + packed[-4:], "corrupt gzip"),
]
CASES = [
    *(("robot_data.dat", damage(ROBOT), cause) for damage, cause in BINARY_FAULTS),
    *(("camera_data.dat", damage(CAMERA), cause) for damage, cause in BINARY_FAULTS),
    ("robot_data.dat", robot_bytes([]), "no steps"),
    ("robot_data.dat", robot_bytes([0, 1, 5]), "step 1 is followed by step 5"),
    ("robot_data.dat", patched(ROBOT, 28, "<H", 0x7FFF), "step 0 has no valid timestamp"),
    ("robot_data.dat", patched(robot_bytes(range(3), True), 44, "<Q", 2**63), "false count"),
    ("robot_data.dat", text(LINES)[:-200], "line 6 has"),
    ("robot_data.dat", text([*LINES, LINES[1].replace("nan", "1,5")]), "line 7: desired_action_position_kp_0 is '1,5'"),
    ("robot_data.dat", text(robot_lines(delimiter=";")).replace(b"1700000000.0;", b"1.700,5;"), "is '1.700,5'"),
    ("robot_data.dat", text([LINES[0], "0.5" + LINES[1][1:]]), "time_index must be a whole number"),
    ("robot_data.dat", text(LINES).replace(b"timestamp", b"time"), "column timestamp once"),
    ("robot_data.dat", re.sub(rb"1700000000\.\d+", b"1.7E+09", text(LINES)), "timestamps were rounded"),
    ("robot_data.dat", text([LINES[0], "0" * 20_000]), "line 2 is over the limit"),
    ("robot_data.dat", text(LINES) + b"\n" * 500_000, "over the limit"),
    ("robot_data.dat", text(LINES) + bytes(50), "line 6 has NUL bytes"),
    ("robot_data.dat", text([*LINES, "é"], "latin-1"), "not UTF-8"),
    ("camera_data.dat", patched(CAMERA, 20, "<ii", 10**5, 10**5), "limit is 720"),
    ("camera_data.dat", patched(CAMERA, 28, "<i", 16), "OpenCV type 16"),
    ("camera_data.dat", patched(CAMERA, 45, "<i", 3), "frame 0 is corrupt"),
    ("camera_data.dat", patched(CAMERA, 12, "<d", float("nan")), "frame 0 has no valid timestamp"),
    ("goal.json", HTML, "not valid JSON"),
    ("goal.json", b'{"difficulty": 7}', "difficulty must be"),
    ("goal.json", b" " * 2**21, "over the limit"),
    ("info.json", b'{"object": {"size_m": [1]}}', "expected three sides"),
    ("report.json", b"[]", "expected a JSON object"),
    ("report.json", b'{"backend_error": "false"}', "backend_error must be"),
]


@pytest.mark.parametrize(("name", "content", "cause"), CASES, ids=[f"{name}: {cause}" for name, _, cause in CASES])
def test_the_message_names_file_and_cause(tmp_path, name, content, cause):
    (make_job(tmp_path, ROBOT) / name).write_bytes(content)
    with pytest.raises(CubeplanError, match=f"^{re.escape(str(tmp_path / name))}: .*{cause}"):
        read_job(tmp_path)


@given(
    name=st.sampled_from(["robot_data.dat", "camera_data.dat"]),
    pack=st.sampled_from([bytes, gzip.compress]),
    share=st.floats(0, 0.999),
)
def test_no_cut_file_is_read_as_a_shorter_job(tmp_path_factory, name, pack, share):
    path = make_job(tmp_path_factory.mktemp("job"), ROBOT, pack=pack) / name
    content = path.read_bytes()
    path.write_bytes(content[: int(share * len(content))])
    with pytest.raises(CubeplanError, match=name):
        read_job(path.parent)


def test_paths_that_hold_no_log(tmp_path):
    with pytest.raises(CubeplanError, match="no such file or folder"):
        read_job(tmp_path / "typo")
    with pytest.raises(CubeplanError, match="not a job folder"):
        read_job(tmp_path)
    (tmp_path / "error_report.txt").write_text("build failed")
    with pytest.raises(CubeplanError, match=r"see its error_report\.txt"):
        read_job(tmp_path)
    with pytest.raises(CubeplanError, match="name its folder"):
        read_job(make_job(tmp_path) / "camera_data.dat")


@pytest.mark.parametrize("version", range(1, RECORDS_FORMAT_VERSION + 1))
def test_records_of_every_version_tell_what_the_job_ran(tmp_path, version):
    assert read_records_header(tmp_path) == {}
    header = {"format_version": version, "weights_sha256": {"a": "01"}, "settings": {"model": {"step_ms": 50}}}
    add_records(tmp_path, header=header)
    assert (read_records_header(str(tmp_path)), len(read_records(tmp_path))) == (header, 5)


def test_a_job_killed_in_its_first_line_has_no_records(tmp_path):
    add_records(tmp_path).write_text('{"format_v')
    assert (read_records_header(tmp_path), read_records(tmp_path)) == ({}, [])


def test_records_of_a_killed_job_end_at_the_last_whole_line(tmp_path):
    path = add_records(tmp_path, count=3)
    path.write_bytes(path.read_bytes()[:-20])
    assert [record.step for record in read_records(tmp_path)] == [0, 100]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"format_version": 1', f'"format_version": {RECORDS_FORMAT_VERSION + 1}', "reads up to"),
        ('"format_version": 1', '"format_version" 1', "line 1 is not valid JSON"),
        ('"format_version": 1', '"format_version": 1, "settings": 5', "settings must be an object"),
        ('"step": 100', '"step" 100', "line 3 is not valid JSON"),
        ('"step": 100', '"step": "soon"', "line 3: step: "),
        ('"step": 100', '"step": -1', "line 3: the step must be"),
        ('"step": 200', '"step": 50', "go backwards"),
        ('{"step": 200', "\n" * 60_000, "over the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_records(tmp_path, old, new, cause):
    path = add_records(tmp_path)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(CubeplanError, match=f"cubeplan.jsonl: .*{cause}"):
        read_records(tmp_path)
