import pytest

from cubeplan.control.weights import shipped_weights
from cubeplan.logs.job import write_job
from cubeplan.settings import load_settings
from cubeplan.sim.episode import Episode, Simulation
from cubeplan.sim.job_logger import JobLogger


@pytest.fixture(scope="session")
def simulate_job(tmp_path_factory):
    """Writes an exploring job, and gives its folder, the controller's ticks and the cube's true poses."""

    def simulate(world, seed, steps):
        settings = load_settings(None, ["exploration.mode=guided", "planner.enabled=false"])
        simulation = Simulation(Episode(settings, shipped_weights(), world, 4, seed, steps))
        logger, ticks, poses = JobLogger(simulation.robot), [], []
        for tick in simulation.run():
            ticks.append(tick)
            poses.append(simulation.robot.scene.cube_pose())
        folder = tmp_path_factory.mktemp("job")
        write_job(folder, logger.job(simulation.goal))
        return folder, ticks, poses

    return simulate
