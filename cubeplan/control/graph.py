"""The exported rollout step, run by ONNX Runtime on one thread."""

from pathlib import Path

import numpy as np
import onnxruntime

from cubeplan.control.signals import (
    CHANGE_SIZE,
    GUIDE_SHAPES,
    JOINT_RESIDUALS,
    RESIDUAL_SIZE,
    STATE_SHAPES,
    Guide,
    State,
    StepResult,
    remember,
)
from cubeplan.errors import CubeplanError
from cubeplan.settings import CostSettings, Device, PriorSettings
from cubeplan.spatial import Array

# A graph takes some of these. Each has one more axis: the batch for those given per sample, otherwise of length 1.
INPUT_SHAPES: dict[str, tuple[int, ...]] = {
    **STATE_SHAPES._asdict(),
    "residuals": (RESIDUAL_SIZE,),
    "correction": (CHANGE_SIZE,),
    **GUIDE_SHAPES._asdict(),
    **dict.fromkeys([*PriorSettings.model_fields, *CostSettings.model_fields], ()),
}
PER_SAMPLE_INPUTS = (*State._fields, "residuals")
NEXT_STATE_NAMES = [f"next_{name}" for name in State._fields if name != "history"]

NO_GUIDE = Guide(*map(np.zeros, GUIDE_SHAPES))

# With these the prior does nothing, and the joint residuals are the action in radians.
_NO_PRIOR = PriorSettings(**dict.fromkeys(PriorSettings.model_fields, 0.0) | {"joint_residual_rad": 1.0})
_NO_COST = CostSettings(**dict.fromkeys(CostSettings.model_fields, 0.0))
_PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}


def cpu_description() -> str:
    """The kernel's account of the CPU, with its name and flags. Empty off Linux."""
    path = Path("/proc/cpuinfo")
    return path.read_text() if path.exists() else ""


def has_exact_int8() -> bool:
    """Without VNNI, ONNX Runtime's 8-bit products can saturate."""
    return not {"avx512_vnni", "avx_vnni"}.isdisjoint(cpu_description().split())


class Graph:
    def __init__(self, path: Path, device: Device = "cpu") -> None:
        provider = _PROVIDERS[device]
        if provider not in onnxruntime.get_available_providers():
            raise CubeplanError(f"planning on {device} needs the package onnxruntime-gpu in place of onnxruntime")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1  # The robot's driver needs the other cores.
        options.log_severity_level = 4  # Failures are raised as well.
        self._session = onnxruntime.InferenceSession(path, options, providers=[provider])
        if provider not in self._session.get_providers():  # ONNX Runtime falls back to the CPU without a word.
            raise CubeplanError(f"ONNX Runtime cannot start on {device}; check the GPU's driver, CUDA and cuDNN")
        self.inputs = [item.name for item in self._session.get_inputs()]
        self.outputs = [item.name for item in self._session.get_outputs()]

    def run(self, inputs: dict[str, Array]) -> dict[str, Array]:
        values = self._session.run(self.outputs, {name: inputs[name] for name in self.inputs})
        return dict(zip(self.outputs, values, strict=True))


def repeat(state: State, count: int) -> State:
    """`count` copies of a single state, along a new last axis."""
    return State(*(np.repeat(np.asarray(part, np.float32)[..., None], count, axis=-1) for part in state))


class RolloutStep:
    """The graph with everything fixed that is the same for all samples."""

    def __init__(
        self, graph: Graph, gains: PriorSettings, weights: CostSettings, guide: Guide, correction: Array
    ) -> None:
        self.graph, self.gains, self.weights, self.guide = graph, gains, weights, guide
        shared = {**vars(gains), **vars(weights), **guide._asdict(), "correction": correction}
        self._shared = {name: np.asarray(value, np.float32)[..., None] for name, value in shared.items()}

    def batch(self, states: State, residuals: Array) -> StepResult:
        """`residuals` are `[samples, RESIDUAL_SIZE]`; states and results have the samples last."""
        inputs = {**self._shared, **states._asdict(), "residuals": np.ascontiguousarray(residuals.T, np.float32)}
        outputs, history = self.graph.run(inputs), states.history
        if "history" in self.graph.inputs:
            history = remember(history, outputs["offsets_rad"], outputs["change"])
        after = State._make([*map(outputs.pop, NEXT_STATE_NAMES), history])
        return StepResult(after, **outputs)

    def single(self, state: State, residual: Array) -> StepResult:
        after, *rest = self.batch(repeat(state, 1), residual[None])
        rest = [None if part is None else part[..., 0] for part in rest]
        return StepResult(State(*(part[..., 0] for part in after)), *rest)


def predict(graph: Graph, state: State, offsets_rad: Array) -> StepResult:
    """What the model expects of a given action."""
    residual = np.zeros(RESIDUAL_SIZE)
    residual[JOINT_RESIDUALS] = offsets_rad.ravel()
    return RolloutStep(graph, _NO_PRIOR, _NO_COST, NO_GUIDE, np.zeros(CHANGE_SIZE)).single(state, residual)
