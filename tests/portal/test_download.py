from itertools import pairwise
from pathlib import Path

import pytest
import trustme

CAMERA_LOG = "data/7/camera_data.dat"
CAMERA_PART = Path("jobs/.7.partial/camera_data.dat.part")


def downloaded(job_id):
    folder = Path("jobs", str(job_id))
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_finished_jobs_arrive_whole_and_without_a_pause(portal, cubeplan, job_files):
    portal.add_job(7, job_files)
    portal.add_job(8, job_files)
    assert cubeplan("portal", "download", 7, 8).ok
    assert downloaded(7) == downloaded(8) == job_files
    assert len({request.time_s for request in portal.requests}) == 1


def test_a_job_is_downloaded_once(portal, cubeplan, job_files):
    portal.add_job(7, job_files)
    cubeplan("portal", "download", 7)
    portal.requests.clear()
    assert cubeplan("portal", "download", 7).ok
    assert not portal.requests


@pytest.mark.parametrize("honours_ranges", [True, False])
def test_a_broken_download_looks_broken_and_resumes(portal, cubeplan, job_files, honours_ranges):
    portal.add_job(7, job_files)
    portal.honours_ranges = honours_ranges
    portal.cut_after_bytes[CAMERA_LOG] = 100_000
    broken = cubeplan("portal", "download", 7)
    assert not broken.ok
    assert "cubeplan portal download 7" in broken.text
    assert not Path("jobs/7").exists()
    assert not list(Path("jobs").rglob("camera_data.dat"))

    portal.requests.clear()
    assert cubeplan("portal", "download", 7).ok
    assert downloaded(7) == job_files
    ranges = {request.path: request.range for request in portal.requests}
    assert ranges[CAMERA_LOG] == "bytes=100000-"
    assert "data/7/robot_data.dat" not in ranges


def test_a_part_that_was_already_whole_is_kept(portal, cubeplan, job_files):
    portal.add_job(7, job_files)
    CAMERA_PART.parent.mkdir(parents=True)
    CAMERA_PART.write_bytes(job_files["camera_data.dat"])
    assert cubeplan("portal", "download", 7).ok
    assert downloaded(7) == job_files


def test_a_part_longer_than_the_file_is_discarded(portal, cubeplan, job_files):
    portal.add_job(7, job_files)
    CAMERA_PART.parent.mkdir(parents=True)
    CAMERA_PART.write_bytes(job_files["camera_data.dat"] + b"more")
    assert "did not fit" in cubeplan("portal", "download", 7).text
    assert cubeplan("portal", "download", 7).ok
    assert downloaded(7) == job_files


def test_a_body_of_unknown_length_is_not_trusted(portal, cubeplan, job_files):
    portal.add_job(7, job_files)
    portal.sends_lengths = False
    assert "without a length" in cubeplan("portal", "download", 7).text
    assert not Path("jobs/7").exists()


@pytest.mark.parametrize("status", [302, 403, 503])
def test_error_pages_are_not_saved_and_redirects_not_followed(portal, cubeplan, job_files, status):
    portal.add_job(7, job_files)
    portal.forced_status[CAMERA_LOG] = status
    assert f"answered {status}" in cubeplan("portal", "download", 7).text
    assert not Path("jobs/7").exists()
    assert portal.requests[-1].path == CAMERA_LOG


def test_waiting_polls_once_a_minute(portal, cubeplan, job_files):
    portal.add_job(7, job_files, starts_in_s=130, ends_in_s=290)
    assert cubeplan("portal", "download", 7, "--wait").ok
    polls_s = [request.time_s for request in portal.requests if request.path == "data/7"]
    assert [later - earlier for earlier, later in pairwise(polls_s)] == [60] * 5


def test_the_polling_limit_holds_across_commands(portal, cubeplan, job_files):
    portal.add_job(7, job_files, starts_in_s=30, ends_in_s=1000)
    assert "has not started" in cubeplan("portal", "download", 7).text
    assert "is running" in cubeplan("portal", "download", 7).text
    assert portal.requests[1].time_s - portal.requests[0].time_s == 60


def test_a_job_that_failed_to_build_ends_the_wait(portal, cubeplan):
    portal.add_job(7, {"error_report.txt": b"Failed to clone"}, ends_in_s=70)
    assert "error_report.txt" in cubeplan("portal", "download", 7, "--wait").text
    assert downloaded(7) == {"error_report.txt": b"Failed to clone"}


def test_a_folder_that_is_not_the_job_is_left_alone(portal, cubeplan, job_files):
    portal.add_job(7, job_files)
    Path("jobs/7").mkdir(parents=True)
    Path("jobs/7/notes.txt").write_bytes(b"mine")
    assert not cubeplan("portal", "download", 7).ok
    assert downloaded(7) == {"notes.txt": b"mine"}


def test_a_wrong_password_is_named_and_tried_once(portal, cubeplan):
    portal.password = "another"
    assert "refused the password" in cubeplan("portal", "download", 7, "--wait").text
    assert len(portal.requests) == 1


def test_a_missing_password_names_its_variable(portal, cubeplan, monkeypatch):
    monkeypatch.delenv("CUBEPLAN_PORTAL_PASSWORD")
    assert "set CUBEPLAN_PORTAL_PASSWORD" in cubeplan("portal", "download", 7).text


def test_an_untrusted_server_is_sent_nothing(portal, cubeplan):
    trustme.CA().cert_pem.write_to_path("authority.pem")
    assert "CERTIFICATE_VERIFY_FAILED" in cubeplan("portal", "download", 7).text
    assert not portal.requests
