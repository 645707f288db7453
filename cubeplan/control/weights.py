"""A folder of trained weights: the exported graph, the ensemble's parameters, and a manifest that ties them."""

import hashlib
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import onnxruntime

from cubeplan.control.graph import INPUT_SHAPES, has_exact_int8, open_session
from cubeplan.documents import Document, read_mapping, validate
from cubeplan.errors import CubeplanError
from cubeplan.robot.statics import Loading
from cubeplan.settings import ModelSettings, Precision, Settings

FORMAT_VERSION = 1
MANIFEST_FILE, PARAMETERS_FILE = "manifest.json", "ensemble.safetensors"
GRAPH_FILE, INT8_GRAPH_FILE = "step.onnx", "step-int8.onnx"
WEIGHTS_VARIABLE = "CUBEPLAN_WEIGHTS"
MAX_FILE_BYTES = 1 << 29

_SHIPPED_FOLDERS = {"default": "", "paper": "paper"}
_PACKAGE = Path(__file__).resolve().parents[1]


class Manifest(Document):
    format_version: int
    model: ModelSettings
    loading: Loading
    sha256: dict[str, str]
    provenance: dict[str, Any]  # How the weights were made and how they scored. For people only.


@dataclass(frozen=True)
class Weights:
    folder: Path
    manifest: Manifest
    session: onnxruntime.InferenceSession

    def search_session(self, precision: Precision) -> onnxruntime.InferenceSession:
        """The graph on which to try samples. The action that is sent always comes from the exact one."""
        return self._int8_session if precision == "int8" and has_exact_int8() else self.session

    @cached_property
    def _int8_session(self) -> onnxruntime.InferenceSession:
        return _open_graph(self.folder, self.manifest, INT8_GRAPH_FILE)


def find_weights(settings: Settings, chosen: Path | None = None, base: Path = Path()) -> Path:
    """`chosen`, or else the folder in CUBEPLAN_WEIGHTS, or else the one that the settings name, relative to `base`."""
    name = str(chosen or os.environ.get(WEIGHTS_VARIABLE) or settings.weights)
    return shipped_weights(name) if name in _SHIPPED_FOLDERS and not chosen else base / Path(name).expanduser()


def shipped_weights(name: str = "default") -> Path:
    installed = _PACKAGE / "shipped_weights"
    return (installed if installed.is_dir() else _PACKAGE.parent / "weights") / _SHIPPED_FOLDERS[name]


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST_FILE
    if not path.is_file():
        raise CubeplanError(f"{folder}: not a weights folder, as it has no {MANIFEST_FILE}")
    content = read_mapping(path)
    if content.get("format_version") != FORMAT_VERSION:
        raise CubeplanError(
            f"{path}: format version {content.get('format_version')}, but this cubeplan reads {FORMAT_VERSION}"
        )
    return validate(Manifest, content, str(path))


def read_verified(folder: Path, manifest: Manifest, name: str) -> bytes:
    path = folder / name
    if not path.is_file():
        raise CubeplanError(f"{path}: missing from the weights")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise CubeplanError(f"{path}: larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    content = path.read_bytes()
    if hashlib.sha256(content).hexdigest() != manifest.sha256.get(name):
        raise CubeplanError(f"{path}: corrupt, or from other weights: its checksum is not the manifest's")
    return content


def load_weights(folder: Path) -> Weights:
    manifest = read_manifest(folder)
    read_verified(folder, manifest, PARAMETERS_FILE)  # A graph beside other parameters is out of date.
    return Weights(folder, manifest, _open_graph(folder, manifest, GRAPH_FILE))


def _open_graph(folder: Path, manifest: Manifest, name: str) -> onnxruntime.InferenceSession:
    graph = read_verified(folder, manifest, name)
    try:
        session = open_session(graph)
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        raise CubeplanError(f"{folder / name}: ONNX Runtime cannot load it: {error}") from None
    if [item.name for item in session.get_inputs()] != list(INPUT_SHAPES):
        raise CubeplanError(f"{folder / name}: exported for other inputs than this cubeplan gives")
    return session
