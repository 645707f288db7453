from pathlib import Path

import pytest


def test_a_job_is_submitted_awaited_and_downloaded(portal, ssh, cubeplan, job_files):
    submitted_s = portal.clock.now_s
    portal.add_job(41, job_files, starts_in_s=100, ends_in_s=250)
    assert cubeplan("portal", "submit").ok
    assert (ssh / "calls").read_text() == "-T -o ConnectTimeout=30 team@127.0.0.1 < submit\n"
    assert portal.requests[0].time_s == submitted_s + 60
    assert Path("jobs/41/robot_data.dat").read_bytes() == job_files["robot_data.dat"]


def test_the_password_is_in_no_argument_output_or_file(portal, cubeplan, job_files, tmp_path):
    portal.add_job(41, job_files)
    result = cubeplan("portal", "submit")
    assert result.ok
    assert portal.password not in result.text
    assert not [
        file for file in tmp_path.rglob("*") if file.is_file() and portal.password.encode() in file.read_bytes()
    ]


def test_the_next_job_waits_70_s_after_the_last_has_ended(portal, cubeplan, job_files):
    portal.add_job(41, job_files, ends_in_s=200)
    assert cubeplan("portal", "submit").ok
    ended_s = portal.clock.now_s
    assert "job 42: submitted" in cubeplan("portal", "submit", "--no-wait").text
    assert portal.clock.now_s == ended_s + 70


@pytest.mark.parametrize(
    ("report", "reason"),
    [
        (b'{"backend_error": true, "user_returncode": 1}', "`run` ended with status 1"),
        (b'{"backend_error": true}', "back end failed"),
        (b"<html>", "not a report"),
    ],
)
def test_a_failed_job_ends_a_series(portal, ssh, cubeplan, job_files, report, reason):
    portal.add_job(41, job_files)
    portal.add_job(42, job_files | {"report.json": report})
    result = cubeplan("portal", "submit", "--count", 5)
    assert not result.ok
    assert reason in result.text
    assert len((ssh / "calls").read_text().splitlines()) == 2
    assert Path("jobs/42/robot_data.dat").exists()


@pytest.mark.parametrize(
    ("starts_in_s", "minutes", "cause"), [(2 * 3600, 30, "do not submit it again"), (0, 20, "roboch.json is bad")]
)
def test_a_job_with_no_end_is_given_up_and_can_be_fetched_later(
    portal, ssh, cubeplan, job_files, starts_in_s, minutes, cause
):
    portal.add_job(41, job_files, starts_in_s, ends_in_s=3 * 3600)
    result = cubeplan("portal", "submit", "--count", 2)
    assert not result.ok
    assert cause in result.text
    assert "cubeplan portal download 41 --wait" in result.text
    assert portal.requests[-1].time_s - portal.requests[0].time_s == minutes * 60
    assert len((ssh / "calls").read_text().splitlines()) == 1
    portal.clock.sleep(3 * 3600)
    assert cubeplan("portal", "download", 41).ok
    assert Path("jobs/41/camera_data.dat").read_bytes() == job_files["camera_data.dat"]


def test_a_long_queue_leaves_the_longest_episode_its_time(portal, cubeplan, job_files):
    portal.add_job(41, job_files, starts_in_s=29 * 60, ends_in_s=(29 + 19) * 60)
    assert cubeplan("portal", "submit").ok


def test_a_policy_job_needs_its_own_file_and_none_of_runs(portal, ssh, cubeplan, job_files):
    Path("roboch.json").write_text('{"repository": "r", "email": "a@example.org", "submission_runner": "rl_cube"}')
    Path("cubeplan.yaml").write_text("exploration: {mode: random}")
    assert "no trifinger.toml" in cubeplan("portal", "submit").text
    assert not (ssh / "calls").exists()
    Path("trifinger.toml").write_text('[trifinger_rl_experiment]\ntask = "push"\npush_policy = "a.B"')
    portal.add_job(41, {"report.json": job_files["report.json"]})
    assert cubeplan("portal", "submit").ok
    assert "failed" not in cubeplan("portal", "download", 41).text


def test_a_refusal_is_shown(portal, ssh, cubeplan):
    (ssh / "reply").write_text("You already have a job in the queue.\n")
    result = cubeplan("portal", "submit")
    assert not result.ok
    assert "already have a job" in result.text
    assert not portal.requests


def test_a_job_id_counts_even_if_ssh_then_fails(portal, ssh, cubeplan):
    (ssh / "reply").write_text("1 job(s) submitted to cluster 9.\nConnection closed.\n")
    assert "job 9: submitted" in cubeplan("portal", "submit", "--no-wait").text


@pytest.mark.parametrize(
    "arguments",
    [["--host=-v"], ["--host=https://team:secret@127.0.0.1"], ["--user=../team"], ["--no-wait", "--count=2"]],
)
def test_bad_settings_submit_nothing(portal, ssh, cubeplan, arguments):
    result = cubeplan("portal", "submit", *arguments)
    assert not result.ok
    assert "secret" not in result.text
    assert not (ssh / "calls").exists()


def test_there_is_no_default_host(portal, ssh, cubeplan, monkeypatch):
    monkeypatch.delenv("CUBEPLAN_PORTAL_HOST")
    assert not cubeplan("portal", "submit").ok
    assert not (ssh / "calls").exists()
