from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, max_examples=50, deadline=None)
settings.load_profile("seeded")

REPOSITORY = Path(__file__).resolve().parents[1]


@pytest.fixture(scope="session")
def shared():
    """The folder of sample jobs and the outside referee, where it lies beside the checkout."""
    folder = REPOSITORY.parent / "shared"
    if not folder.is_dir():
        pytest.skip("no ../shared folder")
    return folder
