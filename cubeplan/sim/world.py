"""What differs from one robot to the next."""

from pathlib import Path

import numpy as np
from pydantic import Field

from cubeplan.documents import Document, read_mapping, validate
from cubeplan.errors import CubeplanError
from cubeplan.task.cube import MASS_KG


class World(Document):
    """The defaults are the official simulator's."""

    cube_mass: float = Field(MASS_KG, gt=0, le=1)
    cube_scale: float = Field(1.0, ge=0.5, le=1.5)
    finger_friction: float = Field(0.5, ge=0, le=10)
    table_friction: float = Field(1.0, ge=0, le=10)
    motor_gain: float = Field(1.0, gt=0, le=3)
    joint_offset_rad: float = Field(0.0, ge=0, le=0.2)  # Standard deviation of each joint's calibration error.
    camera_delay_ms: int = Field(90, ge=0, le=1000)
    position_noise_m: float = Field(0.0, ge=0, le=0.1)
    angle_noise_rad: float = Field(0.0, ge=0, le=1)
    dropout_rate: float = Field(0.0, ge=0, le=1)  # Frames that repeat the last pose with confidence 0.
    outlier_rate: float = Field(0.0, ge=0, le=1)  # Frames with ten times the noise and a low confidence.
    start_radius_m: float = Field(0.0, ge=0, le=0.16)  # Above 0, the cube starts off centre and in any attitude.


NAMED_WORLDS = {
    "nominal": World(),
    # Invented figures: nothing was measured on a robot.
    "rough": World(
        cube_mass=0.105,
        finger_friction=0.6,
        table_friction=0.6,
        motor_gain=0.95,
        joint_offset_rad=0.005,
        camera_delay_ms=120,
        position_noise_m=0.0015,
        angle_noise_rad=0.03,
        dropout_rate=0.03,
        outlier_rate=0.02,
        start_radius_m=0.06,
    ),
}


def load_world(name_or_file: str) -> World:
    if name_or_file in NAMED_WORLDS:
        return NAMED_WORLDS[name_or_file]
    if not Path(name_or_file).is_file():
        raise CubeplanError(f"unknown world {name_or_file!r}: give {', '.join(NAMED_WORLDS)} or a YAML or JSON file")
    return validate(World, read_mapping(Path(name_or_file)), name_or_file)


def random_world(rng: np.random.Generator) -> World:
    """Domain randomisation for training."""
    sensing = rng.random() ** 2  # Clean sensors must be common too, or the model cannot learn fine motion.
    return World(
        cube_mass=rng.uniform(0.07, 0.125),
        cube_scale=rng.triangular(0.96, 1.0, 1.04),
        finger_friction=rng.triangular(0.35, 0.5, 1.0),
        table_friction=rng.uniform(0.35, 1.2),
        motor_gain=rng.triangular(0.85, 1.0, 1.1),
        joint_offset_rad=0.01 * sensing,
        camera_delay_ms=int(rng.triangular(0, 90, 300)),
        position_noise_m=0.003 * sensing,
        angle_noise_rad=0.05 * sensing,
        dropout_rate=0.08 * sensing,
        outlier_rate=0.05 * sensing,
        start_radius_m=rng.choice([0.0, 0.06, 0.12, 0.15]),
    )
