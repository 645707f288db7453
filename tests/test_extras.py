"""After a plain `pip install .`, a command that needs more says what to install."""

import subprocess
import sys

import pytest

WITHOUT_EXTRAS = (
    "import sys; sys.modules.update(dict.fromkeys(['scipy', 'pybullet', 'mujoco', 'trifinger_simulation'])); "
    "from cubeplan.cli.main import main; main()"
)


@pytest.mark.parametrize("command", ["simulate", "evaluate", "study planner.samples 8 16 --output out"])
def test_simulating_names_its_extra(tmp_path, command):
    arguments = [sys.executable, "-c", WITHOUT_EXTRAS, *command.split()]
    result = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert result.stderr.startswith("error: ") and result.stderr.endswith("pip install '.[sim]'\n")
