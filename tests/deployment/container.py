"""Apptainer as an ordinary user, on a Debian base that stands in for the official image."""

import os
import pwd
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.conftest import REPOSITORY

# Of the official image's contents, what the portal's build step and `run` rely on.
BASE_PACKAGES = (
    "ca-certificates,python3,python3-numpy,python3-pip,cmake,gcc,make,"
    "colcon,python3-colcon-bash,python3-colcon-cmake,python3-colcon-recursive-crawl,python3-colcon-ros"
)
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
PORTAL_FLAGS = ("--cleanenv", "--contain", "--net", "--network", "none")
TIMEOUT_S = 600

# Where root lacks CAP_SYS_RESOURCE, as on CI machines, only Apptainer's unprivileged mode works.
_USER = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
_AS_USER = {"user": _USER.pw_uid, "group": _USER.pw_gid, "extra_groups": []} if os.geteuid() == 0 else {}


@dataclass(frozen=True)
class Host:
    """The machine that builds and runs images. All that it writes goes to `home`."""

    home: Path

    def run(self, *command, check=True):
        environment = {"PATH": os.environ["PATH"], "HOME": self.home, "TMPDIR": self.home}
        result = subprocess.run(
            command, cwd=self.home, env=environment, capture_output=True, text=True, timeout=TIMEOUT_S, **_AS_USER
        )
        assert result.returncode == 0 or not check, result.stdout + result.stderr
        return result

    def portal_exec(self, image, script, binds=(), check=True):
        bind_flags = ("-B", ",".join(binds)) if binds else ()
        return self.run("apptainer", "exec", *PORTAL_FLAGS, *bind_flags, image, "bash", "-c", script, check=check)

    def hand_over(self, path):
        subprocess.run(["chown", "-hR", f"{_USER.pw_uid}:{_USER.pw_gid}", path], check=True)

    def clone(self, target):
        subprocess.run(["git", "clone", "--quiet", "--no-hardlinks", REPOSITORY, target], check=True)
        self.hand_over(target)

    def bootstrap_base(self):
        base, archive = self.home / "base", self.home / "base.tar"
        options = ("--quiet", "--variant=minbase", f"--include={BASE_PACKAGES}")
        subprocess.run(["mmdebstrap", *options, "bookworm", archive], check=True)
        base.mkdir()
        subprocess.run(["tar", "--extract", "--exclude=./dev/*", "--file", archive, "--directory", base], check=True)
        # As in the official image, the robot's modules can be imported only after sourcing /setup.bash.
        shutil.copytree(REPOSITORY / "tests/portal_robot/site", base / "opt/robot")
        (base / "setup.bash").write_text("export PYTHONPATH=/opt/robot${PYTHONPATH:+:$PYTHONPATH}\n")
        self.hand_over(base)
        return base

    def build_image(self, base):
        """Build the SIF file as users do, and return it unpacked, since running it packed needs /dev/fuse."""
        self.clone(self.home / "source")
        trust_host = ("--bind", f"{CERTIFICATES}:{CERTIFICATES}:ro")
        quick_packing = ("--mksquashfs-args", "-comp lz4")
        self.run(self.home / "source/tools/build_image.sh", "--base", base, "--", *trust_host, *quick_packing)
        self.run("apptainer", "build", "--sandbox", "image", "cubeplan.sif")
        return self.home / "image"
