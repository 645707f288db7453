"""Submitting a job over ssh."""

import re
import shutil
import subprocess
from pathlib import Path

from cubeplan.errors import CubeplanError
from cubeplan.portal.account import Account
from cubeplan.portal.cooldown import Cooldown, Progress
from cubeplan.portal.exploring import refuse_exploration
from cubeplan.portal.job_files import CONFIG_FILE, read_job_config
from cubeplan.trifinger_rl.experiment import read_experiment

_JOB_ID = re.compile(r"job\(s\) submitted to cluster (\d+)")


def refuse_waste(checkout: Path, exploring: bool) -> bool:
    """Refuse a job that the checkout shows to be of no use, and tell whether it loads a policy or starts `run`."""
    config = read_job_config(checkout / CONFIG_FILE) if (checkout / CONFIG_FILE).exists() else None
    if config and config.loads_policy:
        read_experiment(checkout)
        return True
    if not exploring:
        refuse_exploration(checkout, config.branch if config else "HEAD")
    return False


def wait_and_submit(account: Account, progress: Progress) -> int:
    """Queue one job and return its id. ssh does its own logging in, with the user's keys or a prompt."""
    if not shutil.which("ssh"):
        raise CubeplanError("submitting needs ssh; on Debian or Ubuntu: sudo apt-get install openssh-client")
    with Cooldown.before_submit(account).turn(progress, "the last job was a moment ago"):
        ssh = subprocess.run(
            ["ssh", "-T", "-o", "ConnectTimeout=30", f"{account.user}@{account.host}"],
            input="submit\n",
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
    # An id means that the job is queued, however the connection ended.
    queued = _JOB_ID.search(ssh.stdout)
    if not queued:
        raise CubeplanError(f"{account.host} gave no job id (ssh's status was {ssh.returncode}):\n{ssh.stdout.strip()}")
    Cooldown.between_polls(account).begin()
    return int(queued[1])
