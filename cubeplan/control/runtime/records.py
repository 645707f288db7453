"""What the controller thought at each control step, as kept in a job's `user/` folder.

The file is JSON Lines: a header object with `format_version`, then one `Record` a line. A killed job may end in half
a line.
"""

from dataclasses import dataclass, field

RECORDS_FILE = "cubeplan.jsonl"
RECORDS_FORMAT_VERSION = 2  # Version 1 lacks the fields that have defaults, but for the warning.


def topic_of(warning: str) -> str:
    """What is the same when a warning recurs. Its details are in brackets."""
    return warning.partition("(")[0]


@dataclass(frozen=True)
class Record:
    step: int  # The robot step that was observed.
    stage: str
    position_m: list[float]  # The cube as estimated.
    xyzw: list[float]
    joint_offsets_rad: list[float]  # The action: nine position targets, less the measured angles.
    plan: list[list[float]]  # The residuals that iCEM chose, one row a step of the horizon. Empty without a plan.
    expected_costs: list[float]  # The challenge's cost of each pose that the plan predicts.
    uncertainty_m: float  # The ensemble's spread for this step's action.
    plan_ms: float
    samples: int
    warning: str = ""
    slipping: bool = False  # The camera shows that the object has moved in the grip.
    calibration: dict[str, dict[str, float | list[float]]] | None = None  # `Controller.calibration()`, now and then.
    events: list[str] = field(default_factory=list)  # What only the controller knows: `drop`, `stall` and `late_plan`.
    path_m: list[list[float]] = field(default_factory=list)  # The object's positions along the plan.
