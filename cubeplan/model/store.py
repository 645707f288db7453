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
from cubeplan.model.ensemble import build_ensemble
from cubeplan.model.export import export_graph, largest_inputs, link_parameters, unstack
from cubeplan.model.features import Move
from cubeplan.model.policy import Policy
from cubeplan.model.quantise import quantise_graph
from cubeplan.model.rollout import Model
from cubeplan.robot.statics import Loading


def require_vacant(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise CubeplanError(f"{folder} is not empty, and weights are never overwritten; choose another folder")


def save_model(
    model: Model, folder: Path, examples: Move | None, provenance: dict[str, Any], loading: Loading | None = None
) -> None:
    """The folder appears complete or not at all. Typical `examples` set the 8-bit ranges; without any, none is used."""
    require_vacant(folder)
    # Half precision loses nothing that was learned. The graph is exported from the rounded values, to match exactly.
    values = model.state_dict() | {name: value.detach().half() for name, value in model.named_parameters()}
    rounded, parameters = copy.deepcopy(model), safetensors.torch.save(values)
    rounded.load_state_dict(values)
    step = unstack(rounded)
    graph = export_graph(step)
    int8_graph = quantise_graph(graph, largest_inputs(step, examples) if examples else {})
    files = {
        PARAMETERS_FILE: parameters,
        GRAPH_FILE: link_parameters(graph, parameters),
        INT8_GRAPH_FILE: link_parameters(int8_graph, parameters),
    }
    manifest = Manifest(
        format_version=FORMAT_VERSION,
        model=model.ensemble.settings,
        policy=model.policy.settings if model.policy else None,
        loading=loading or Loading(),
        sha256={name: hashlib.sha256(content).hexdigest() for name, content in files.items()},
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


def load_model(folder: Path) -> Model:
    manifest = read_manifest(folder)
    model = Model(build_ensemble(manifest.model), Policy(manifest.policy) if manifest.policy else None)
    try:
        model.load_state_dict(safetensors.torch.load(read_verified(folder, manifest, PARAMETERS_FILE)))
    except (RuntimeError, safetensors.SafetensorError) as error:
        raise CubeplanError(f"{folder / PARAMETERS_FILE}: not the model that the manifest describes: {error}") from None
    return model
