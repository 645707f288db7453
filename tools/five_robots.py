"""Checks `identify` and `retrain` on five simulated robots outside the training range: five_robots.py OUTPUT

Each robot runs six exploring jobs, is identified from them, and has the weights retrained. A row of a Markdown table
then gives the twin's figures with the truth in brackets, the total excess on the same seeds of the robot, its twin and
the retrained weights, and the targets that were missed. OUTPUT keeps each command's result, so the same call resumes;
after a change to the code or the weights, name a new one. Choose no setting by these robots.
"""

import argparse
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from cubeplan.experiments.estimates import TOTAL, Estimate, estimates_by_level
from cubeplan.experiments.seeds import HEADLINE_OFFSET
from cubeplan.sim.workers import local_processes
from cubeplan.sim.world import NAMED_WORLDS

# How each differs from `hardware`. The rest of its lasting flaws follow from its place in this list.
ROBOTS: dict[str, dict[str, float]] = {
    "heavy": {"cube_mass": 0.19, "motor_gain": 1.25, "finger_friction": 0.9},
    "weak": {"motor_gain": 0.78, "joint_friction_nm": 0.03, "cube_mass": 0.085},
    "stiff": {"joint_friction_nm": 0.1, "rotor_inertia": 1.2e-3, "camera_delay_ms": 120},
    "light": {"cube_mass": 0.05, "motor_gain": 1.5, "table_friction": 0.18},
    "late": {"torque_delay_ms": 7, "rotor_inertia": 8e-4, "camera_delay_ms": 330},
}
FIRST_ROBOT_SEED = 1700
TOLERANCES = {"motor_gain": 0.1, "cube_mass": 0.15, "joint_friction_nm": 0.25}  # As shares of the truth.
DELAY_TOLERANCE_MS, FORECAST_TOLERANCE, WANTED_CUT, NOISE_ERRORS = 10, 1 / 3, 0.4, 2
COLUMNS = ["Robot", "Gain", "Mass, kg", "Friction, Nm", "Delay, ms", "Excess", "Twin's forecast", "Kept"]
COLUMNS += ["Excess retrained", "Saved", "Identify, retrain, s", "Missed"]

FULL = {
    "simulate": "--steps 30000",
    "retrain": "",
    "evaluate": "--steps 12000 --episodes 8 --level-4-episodes 32",  # As in results.sh, so its figures compare.
}
SMOKE = {
    "simulate": "--steps 1500",
    "retrain": "--set training.episode_steps=1000 --set retraining.trial_steps=1000 "
    + " ".join(
        f"--set retraining.{key}=2" for key in ("updates", "rehearsal_episodes", "policy_episodes", "trial_episodes")
    ),
    "evaluate": "--steps 200 --episodes 2",
}


def cubeplan(folder: Path, name: str, command: str) -> dict[str, Any]:
    """The command's JSON and its `seconds`, which are kept under `name`."""
    kept, started_s = folder / f"{name}.json", time.monotonic()
    if not kept.exists():
        done = subprocess.run(["cubeplan", *command.split(), "--json"], cwd=folder, stdout=subprocess.PIPE)
        if done.returncode:
            sys.exit(f"failed in {folder}: cubeplan {command}")
        kept.write_text(json.dumps(json.loads(done.stdout) | {"seconds": time.monotonic() - started_s}))
    return json.loads(kept.read_text())


def true_world(changes: dict[str, float], seed: int) -> dict[str, Any]:
    """The motors' factors have a mean of 1, so that `motor_gain` is the mean gain that `identify` measures."""
    hardware = NAMED_WORLDS["hardware"]
    factors = np.random.default_rng([seed, 1]).normal(1, hardware.motor_gain_spread, 9)
    own = {"cube_mass": 0.094, "robot_seed": seed, "motor_gain_factors": (factors / factors.mean()).tolist()}
    return hardware.model_dump() | own | changes


def measure(folder: Path, seed: int, truth: dict[str, Any], sizes: dict[str, str]) -> list[str]:
    def explore(job: int) -> None:
        options = f"--set exploration.mode=guided --seed {10 * seed + job} {sizes['simulate']}"
        cubeplan(folder, f"job-{job}", f"simulate --world truth.json --output jobs/{job} {options}")

    def excesses(name: str, options: str) -> tuple[list[Any], Any]:
        episodes = cubeplan(folder, name, f"evaluate {options} --seed {HEADLINE_OFFSET} {sizes['evaluate']}")[
            "episodes"
        ]
        return [episode["difficulty"] for episode in episodes], np.array([episode["excess"] for episode in episodes])

    folder.mkdir(parents=True, exist_ok=True)
    (folder / "truth.json").write_text(json.dumps(truth))
    with ThreadPoolExecutor(local_processes(None)) as threads:
        list(threads.map(explore, range(6)))
    twin = cubeplan(folder, "identify", "identify jobs --output robot.yaml")
    retrained = cubeplan(folder, "retrain", f"retrain jobs --output retrained {sizes['retrain']}")
    (levels, old), (_, foretold) = excesses("old", "--world truth.json"), excesses("twin", "--world robot.yaml")
    new = excesses("new", "--world truth.json --weights retrained")[1] if retrained["improved"] else old
    before, forecast, after, saved = (
        estimates_by_level(levels, values.tolist())[TOTAL] for values in (old, foretold, new, old - new)
    )

    limits = {key: share * truth[key] for key, share in TOLERANCES.items()} | {"camera_delay_ms": DELAY_TOLERANCE_MS}
    found = {key: twin["world"][key] if key in twin["errors"] else np.nan for key in limits}  # NaN if undetermined.
    met = {key: abs(found[key] - truth[key]) <= limit for key, limit in limits.items()}
    met["forecast"] = abs(forecast.mean - before.mean) <= FORECAST_TOLERANCE * abs(before.mean)
    met["cut"] = saved.mean >= WANTED_CUT * before.mean
    met["no harm"] = saved.mean >= -NOISE_ERRORS * saved.standard_error
    return [
        *(f"{found[key]:g} ({truth[key]:g})" for key in limits),
        *(text(before), text(forecast), "new" if retrained["improved"] else "old", text(after), text(saved)),
        f"{twin['seconds']:.0f}, {retrained['seconds']:.0f}",
        ", ".join(target for target, is_met in met.items() if not is_met) or "none",
    ]


def text(estimate: Estimate) -> str:
    return f"{estimate.mean:,.0f} ± {estimate.standard_error:,.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("output", type=Path)
    parser.add_argument("--smoke", action="store_true", help="only try the commands, on one robot and with tiny sizes")
    arguments = parser.parse_args()
    names, sizes, output = list(ROBOTS), FULL, arguments.output
    if arguments.smoke:
        names, sizes, output = names[:1], SMOKE, output / "smoke"  # A full run must not resume from it.
    print(f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|", flush=True)
    for seed, name in enumerate(names, FIRST_ROBOT_SEED):
        cells = measure(output / name, seed, true_world(ROBOTS[name], seed), sizes)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
