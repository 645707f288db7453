"""What differs from one robot to the next."""

from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, model_validator

from cubeplan.documents import Document, read_mapping, validate
from cubeplan.errors import CubeplanError
from cubeplan.files import AnyPath
from cubeplan.task.box import CUBE, Box

_Side = Annotated[float, Field(ge=0.005, le=0.2)]
_Factor = Annotated[float, Field(ge=0.1, le=3)]
_Angle = Annotated[float, Field(ge=-0.5, le=0.5)]
_Length = Annotated[float, Field(ge=-0.1, le=0.1)]
_EACH_JOINT, _EACH_AXIS = Field(min_length=9, max_length=9), Field(min_length=3, max_length=3)
_MUJOCO_ONLY = ("rotor_inertia", "tip_torsion_m")
_MUJOCO_SHARE = 0.6
_LARGEST_SIZE_ERROR = 0.25  # Beyond this share of a side, it is another object.


class World(Document):
    """The defaults are the official simulator's. Noises, spreads, offsets and biases are standard deviations."""

    engine: Literal["bullet", "mujoco"] = "bullet"

    size_m: tuple[_Side, _Side, _Side] | None = None  # The object's true sides, if they are not quite `object.size_m`.
    cube_mass: float | None = Field(None, gt=1e-4, le=1)  # Its true mass, in place of `object.mass_kg` times the next.
    mass_scale: float = Field(1.0, ge=0.1, le=10)
    cube_scale: float = Field(1.0, ge=0.5, le=1.5)
    start_radius_m: float = Field(0.0, ge=0, le=0.16)  # Above 0, the cube starts off centre and in any attitude.
    finger_friction: float = Field(0.5, ge=0, le=10)
    table_friction: float = Field(1.0, ge=0, le=10)
    tip_torsion_m: float = Field(0.0, ge=0, le=0.02)  # The lever with which a soft tip's friction opposes spin.

    joint_friction_nm: float = Field(0.0, ge=0, le=0.4)  # Dry.
    rotor_inertia: float = Field(0.0, ge=0, le=0.01)  # In kg m^2, behind the gear.
    motor_gain: float = Field(1.0, gt=0, le=3)
    motor_gain_spread: float = Field(0.0, ge=0, le=0.2)  # Between motors, as a share of the gain.
    torque_delay_ms: int = Field(0, ge=0, le=50)
    sag_ms: int = Field(0, ge=0, le=5000)  # With the motors off, before step 0.

    joint_offset_rad: float = Field(0.0, ge=0, le=0.2)  # Each encoder's calibration error.
    velocity_filter_ms: float = Field(0.0, ge=0, le=50)  # The time constant of a measured joint speed.
    velocity_noise: float = Field(0.0, ge=0, le=2)  # In rad/s.
    tip_force_offset: float = Field(0.0, ge=0, le=1)  # The most by which a push sensor's zero and scale are off.

    camera_delay_ms: int = Field(90, ge=0, le=1000)
    camera_jitter_ms: float = Field(0.0, ge=0, le=500)  # The mean of a further, exponential delay.
    stall_rate: float = Field(0.0, ge=0, le=1)  # Frames that take 0.2 to 1 s longer, while later ones wait.
    stamp_error_ms: int = Field(0, ge=-10_000, le=10_000)  # From an exposure to its timestamp.
    position_noise_m: float = Field(0.0, ge=0, le=0.1)
    angle_noise_rad: float = Field(0.0, ge=0, le=1)
    pose_wander_m: float = Field(0.0, ge=0, le=0.05)  # An error that lasts about a second.
    pose_wander_rad: float = Field(0.0, ge=0, le=0.5)
    pose_bias_m: float = Field(0.0, ge=0, le=0.05)  # An error that never changes.
    pose_bias_rad: float = Field(0.0, ge=0, le=0.5)
    confidence: float = Field(1.0, gt=0, le=1)  # Of an ordinary frame.
    confidence_spread: float = Field(0.0, ge=0, le=0.5)
    dropout_rate: float = Field(0.0, ge=0, le=1)  # Frames that repeat the last pose with confidence 0.
    outlier_rate: float = Field(0.0, ge=0, le=1)  # Frames with ten times the noise and a low confidence.

    robot_seed: int | None = Field(None, ge=0, lt=2**64)  # Draws the lasting flaws, in place of the episode's seed.
    # One robot's own flaws, in place of those drawn. Joints come finger after finger.
    motor_gain_factors: Annotated[tuple[_Factor, ...], _EACH_JOINT] | None = None  # On `motor_gain`.
    joint_offsets_rad: Annotated[tuple[_Angle, ...], _EACH_JOINT] | None = None
    pose_biases_m: Annotated[tuple[_Length, ...], _EACH_AXIS] | None = None
    pose_biases_rad: Annotated[tuple[_Angle, ...], _EACH_AXIS] | None = None

    @model_validator(mode="after")
    def _refuse_what_the_engine_lacks(self) -> "World":
        for name in _MUJOCO_ONLY:
            if self.engine == "bullet" and getattr(self, name):
                raise ValueError(f"the bullet engine cannot simulate {name}; set it to 0, or set engine to mujoco")
        return self

    def true_box(self, box: Box) -> Box:
        """The object that lies in the arena when the controller is told of `box`."""
        x, y, z = (side_m * self.cube_scale for side_m in self.size_m or box.size_m)
        return Box((x, y, z), self.cube_mass or box.mass_kg * self.mass_scale)

    @property
    def fixes_object(self) -> bool:
        return self.size_m is not None or self.cube_mass is not None

    def require_object(self, box: Box) -> None:
        """Goals and score go by the object that the controller is told of, so the world may not hold another."""
        if self.size_m and not np.allclose(self.size_m, box.size_m, rtol=_LARGEST_SIZE_ERROR):
            raise CubeplanError(
                f"the world's size_m is {list(self.size_m)}, but object.size_m is {list(box.size_m)}; "
                "set object.size_m and object.mass_kg to match, or remove size_m and cube_mass from the world"
            )


# docs/worlds.md says which figures have a source.
_HARDWARE = World(
    engine="mujoco",
    start_radius_m=0.1,
    finger_friction=0.8,
    table_friction=0.4,
    tip_torsion_m=0.002,
    joint_friction_nm=0.045,
    rotor_inertia=3.6e-4,
    motor_gain=1.1,
    motor_gain_spread=0.05,
    torque_delay_ms=2,
    joint_offset_rad=0.015,
    velocity_filter_ms=1,
    velocity_noise=0.05,
    tip_force_offset=0.3,
    camera_jitter_ms=12,
    stall_rate=0.002,
    stamp_error_ms=8,
    position_noise_m=0.0012,
    angle_noise_rad=0.035,
    pose_wander_m=0.0012,
    pose_wander_rad=0.03,
    pose_bias_m=0.001,
    pose_bias_rad=0.015,
    confidence=0.87,
    confidence_spread=0.04,
    dropout_rate=0.003,
    outlier_rate=0.01,
)
_WEAR = {
    "finger_friction": 0.6,
    "joint_friction_nm": 0.06,
    "motor_gain": 1.0,
    "motor_gain_spread": 0.08,
    "sag_ms": 500,
    "joint_offset_rad": 0.025,
    "camera_jitter_ms": 30.0,
    "stall_rate": 0.01,
    "stamp_error_ms": 25,
    "pose_wander_m": 0.0025,
    "pose_wander_rad": 0.05,
    "pose_bias_m": 0.003,
    "pose_bias_rad": 0.03,
    "confidence": 0.83,
    "outlier_rate": 0.03,
}
NAMED_WORLDS = {
    "nominal": World(),
    "rough": World(
        mass_scale=0.105 / CUBE.mass_kg,
        start_radius_m=0.06,
        finger_friction=0.6,
        table_friction=0.6,
        motor_gain=0.95,
        joint_offset_rad=0.005,
        camera_delay_ms=120,
        position_noise_m=0.0015,
        angle_noise_rad=0.03,
        dropout_rate=0.03,
        outlier_rate=0.02,
    ),
    "hardware": _HARDWARE,
    "worn": _HARDWARE.model_copy(update=_WEAR),
}


def load_world(name_or_file: AnyPath) -> World:
    given = str(name_or_file)
    if given in NAMED_WORLDS:
        return NAMED_WORLDS[given]
    if not Path(given).is_file():
        raise CubeplanError(f"unknown world {given!r}: give {', '.join(NAMED_WORLDS)} or a YAML or JSON file")
    return validate(World, read_mapping(Path(given)), given)


def random_world(rng: np.random.Generator) -> World:
    """Domain randomisation for training: any robot from a flawless one to one somewhat worse than `worn`."""

    def share(none_rate: float) -> float:
        """Uniform from 0 to 1, but exactly 0 at this rate."""
        return max(0.0, rng.uniform(-none_rate / (1 - none_rate), 1))

    # Sensors are good or bad together, so that clean ones are common. The model learns fine motion only from those.
    sensing = share(0.25)

    def sensor_flaw(worst: float) -> float:
        return worst * sensing * rng.uniform(0.5, 1)

    in_mujoco = bool(rng.random() < _MUJOCO_SHARE)
    rotor_inertia = 6e-4 * share(0.1) * in_mujoco
    longest_delay_ms = 5 if rotor_inertia > 2e-4 else 3  # Any later, the driver's own damping shakes a light joint.
    return World(
        engine="mujoco" if in_mujoco else "bullet",
        mass_scale=rng.uniform(0.75, 1.33),
        cube_scale=rng.triangular(0.96, 1.0, 1.04),
        start_radius_m=rng.choice([0.0, 0.06, 0.12, 0.15]),
        finger_friction=rng.triangular(0.4, 0.55, 1.1),
        table_friction=rng.uniform(0.25, 1.2),
        tip_torsion_m=0.004 * share(0.2) * in_mujoco,
        joint_friction_nm=0.08 * share(0.1 if in_mujoco else 0.35),
        rotor_inertia=rotor_inertia,
        motor_gain=rng.triangular(0.85, 1.0, 1.35),
        motor_gain_spread=0.1 * share(0.2),
        torque_delay_ms=round(longest_delay_ms * share(0.2)),
        sag_ms=round(800 * share(0.6)),
        joint_offset_rad=sensor_flaw(0.04),
        velocity_filter_ms=sensor_flaw(3),
        velocity_noise=sensor_flaw(0.12),
        tip_force_offset=sensor_flaw(0.6),
        camera_delay_ms=round(rng.triangular(0, 90, 300)),
        camera_jitter_ms=sensor_flaw(50),
        stall_rate=sensor_flaw(0.015),
        stamp_error_ms=round(sensor_flaw(40)),
        position_noise_m=sensor_flaw(0.003),
        angle_noise_rad=sensor_flaw(0.07),
        pose_wander_m=sensor_flaw(0.004),
        pose_wander_rad=sensor_flaw(0.08),
        pose_bias_m=sensor_flaw(0.005),
        pose_bias_rad=sensor_flaw(0.05),
        confidence=1 - sensor_flaw(0.22),
        confidence_spread=sensor_flaw(0.06),
        dropout_rate=sensor_flaw(0.06),
        outlier_rate=sensor_flaw(0.05),
    )
