"""Saves a model as a weights folder and loads it again."""

import copy
import hashlib
import tempfile
from pathlib import Path
from typing import Any

import safetensors.torch

from cubeplan.control.weights import (
    FORMAT_VERSION,
    GRAPH_FILE,
    INT8_GRAPH_FILE,
    MANIFEST_FILE,
    PARAMETERS_FILE,
    Manifest,
    read_manifest,
    read_verified,
)
from cubeplan.errors import CubeplanError
from cubeplan.model.dynamics import Dynamics
from cubeplan.model.export import export_graph, quantise_graph
from cubeplan.robot.statics import Loading


def require_vacant(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise CubeplanError(f"{folder} is not empty, and weights are never overwritten; choose another folder")


def save_dynamics(dynamics: Dynamics, folder: Path, provenance: dict[str, Any], loading: Loading | None = None) -> None:
    """The folder appears complete or not at all."""
    require_vacant(folder)
    # Half precision loses nothing that was learned. The graph is exported from the rounded values, to match exactly.
    parameters = dynamics.state_dict() | {name: value.detach().half() for name, value in dynamics.named_parameters()}
    rounded = copy.deepcopy(dynamics)
    rounded.load_state_dict(parameters)
    graph = export_graph(rounded)
    files = {
        PARAMETERS_FILE: safetensors.torch.save(parameters),
        GRAPH_FILE: graph,
        INT8_GRAPH_FILE: quantise_graph(graph),
    }
    sha256 = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    manifest = Manifest(
        format_version=FORMAT_VERSION,
        model=dynamics.settings,
        loading=loading or Loading(),
        sha256=sha256,
        provenance=provenance,
    )
    files[MANIFEST_FILE] = (manifest.model_dump_json(indent=2) + "\n").encode()
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".unfinished-") as scratch:
        draft = Path(scratch, "weights")
        draft.mkdir()
        for name, content in files.items():
            (draft / name).write_bytes(content)
        draft.replace(folder)


def load_dynamics(folder: Path) -> Dynamics:
    manifest = read_manifest(folder)
    dynamics = Dynamics(manifest.model)
    try:
        dynamics.load_state_dict(safetensors.torch.load(read_verified(folder, manifest, PARAMETERS_FILE)))
    except (RuntimeError, safetensors.SafetensorError) as error:
        raise CubeplanError(f"{folder / PARAMETERS_FILE}: not the model that the manifest describes: {error}") from None
    return dynamics
