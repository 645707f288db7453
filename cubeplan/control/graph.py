"""The exported rollout step, run by ONNX Runtime on one thread."""

from pathlib import Path

import numpy as np
import onnxruntime

from cubeplan.control.signals import CHANGE_SIZE, JOINT_RESIDUALS, RESIDUAL_SIZE, Guide, State, StepResult
from cubeplan.settings import CostSettings, PriorSettings
from cubeplan.spatial import Array

_STATE_SHAPES = State((3, 3), (3, 3), (3, 3), (3,), (3, 3))
_GUIDE_SHAPES = Guide((3,), (3, 3), (), (), (3, 3), (3, 3), (3,), (), (3, 3), (3,), (3,))

# Each input has these axes, then one more: the batch for those given per sample, otherwise of length 1.
INPUT_SHAPES: dict[str, tuple[int, ...]] = {
    **_STATE_SHAPES._asdict(),
    "residuals": (RESIDUAL_SIZE,),
    "correction": (CHANGE_SIZE,),
    **_GUIDE_SHAPES._asdict(),
    **dict.fromkeys([*PriorSettings.model_fields, *CostSettings.model_fields], ()),
}
PER_SAMPLE_INPUTS = (*State._fields, "residuals")
OUTPUT_NAMES = [f"next_{name}" for name in State._fields] + list(StepResult._fields[1:])

NO_GUIDE = Guide(*map(np.zeros, _GUIDE_SHAPES))

# With these the prior does nothing, and the joint residuals are the action in radians.
_NO_PRIOR = PriorSettings(**dict.fromkeys(PriorSettings.model_fields, 0.0) | {"joint_residual_rad": 1.0})
_NO_COST = CostSettings(**dict.fromkeys(CostSettings.model_fields, 0.0))


def cpu_description() -> str:
    """The kernel's account of the CPU, with its name and flags. Empty off Linux."""
    path = Path("/proc/cpuinfo")
    return path.read_text() if path.exists() else ""


def has_exact_int8() -> bool:
    """Without VNNI, ONNX Runtime's 8-bit products can saturate."""
    return not {"avx512_vnni", "avx_vnni"}.isdisjoint(cpu_description().split())


def open_session(graph: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1  # The robot's driver needs the other cores.
    options.log_severity_level = 4  # Failures are raised as well.
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def repeat(state: State, count: int) -> State:
    """`count` copies of a single state, along a new last axis."""
    return State(*(np.repeat(np.asarray(part, np.float32)[..., None], count, axis=-1) for part in state))


class RolloutStep:
    """The graph with everything fixed that is the same for all samples."""

    def __init__(
        self,
        session: onnxruntime.InferenceSession,
        gains: PriorSettings,
        weights: CostSettings,
        guide: Guide,
        correction: Array,
    ) -> None:
        self._session, self.guide = session, guide
        shared = {**vars(gains), **vars(weights), **guide._asdict(), "correction": correction}
        self._shared = {name: np.asarray(value, np.float32)[..., None] for name, value in shared.items()}

    def batch(self, states: State, residuals: Array) -> StepResult:
        """`residuals` are `[samples, RESIDUAL_SIZE]`; states and results have the samples last."""
        inputs = {**self._shared, **states._asdict(), "residuals": np.ascontiguousarray(residuals.T, np.float32)}
        outputs = self._session.run(OUTPUT_NAMES, inputs)
        return StepResult(State(*outputs[: len(states)]), *outputs[len(states) :])

    def single(self, state: State, residual: Array) -> StepResult:
        after, *rest = self.batch(repeat(state, 1), residual[None])
        return StepResult(State(*(part[..., 0] for part in after)), *(part[..., 0] for part in rest))


def predict(session: onnxruntime.InferenceSession, state: State, offsets_rad: Array) -> StepResult:
    """What the model expects of a given action."""
    residual = np.zeros(RESIDUAL_SIZE)
    residual[JOINT_RESIDUALS] = offsets_rad.ravel()
    return RolloutStep(session, _NO_PRIOR, _NO_COST, NO_GUIDE, np.zeros(CHANGE_SIZE)).single(state, residual)
