"""Turns the rollout step into an ONNX graph, so that the robot needs no PyTorch and no second copy of the model."""

import copy
import logging
import tempfile
import warnings
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import onnx
import onnx_ir.passes.common
import torch
from onnxruntime.quantization import quantize_dynamic
from torch import Tensor, nn

from cubeplan.control.graph import INPUT_SHAPES, OUTPUT_NAMES, PER_SAMPLE_INPUTS
from cubeplan.control.signals import Guide, State
from cubeplan.model.dynamics import Dynamics
from cubeplan.model.ensemble import Ensemble
from cubeplan.model.rollout import rollout_step


class FlatStep(nn.Module):
    """`rollout_step` with the graph's flat inputs and outputs."""

    def __init__(self, dynamics: Dynamics) -> None:
        super().__init__()
        self.dynamics = dynamics

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        named = dict(zip(INPUT_SHAPES, tensors, strict=True))
        state, guide = State(*map(named.get, State._fields)), Guide(*map(named.get, Guide._fields))
        settings: Any = SimpleNamespace(**named)  # Gains and weights are inputs, so changing one needs no export.
        result = rollout_step(self.dynamics, state, named["residuals"], named["correction"], guide, settings, settings)
        return (*result.state, *result[1:])


class _Unstacked(Ensemble):
    """The same ensemble as separate MLPs, whose weights ONNX Runtime packs once and whose activations stay in cache."""

    def __init__(self, ensemble: Ensemble) -> None:
        nn.Module.__init__(self)
        self.members, self.inputs, self.outputs = 1, ensemble.inputs, ensemble.outputs
        self.mlps = nn.ModuleList(_member(ensemble, index) for index in range(ensemble.members))

    def standard_predictions(self, standard_inputs: Tensor) -> Tensor:
        shared = standard_inputs[0]
        return torch.stack([mlp(shared) for mlp in self.mlps])


def _member(ensemble: Ensemble, index: int) -> nn.Sequential:
    modules: list[nn.Module] = []
    for stacked in ensemble.layers:
        weight, bias = stacked.get_parameter("weight")[index].T, stacked.get_parameter("bias")[index, 0]
        linear = nn.Linear(weight.shape[1], weight.shape[0])
        linear.load_state_dict({"weight": weight, "bias": bias})
        modules += [linear, nn.ReLU()]
    return nn.Sequential(*modules[:-1])


def export_graph(dynamics: Dynamics) -> bytes:
    unstacked = copy.deepcopy(dynamics)
    unstacked.ensemble = _Unstacked(unstacked.ensemble)
    batch = torch.export.Dim("batch")
    examples = tuple(torch.rand(*shape, 7 if name in PER_SAMPLE_INPUTS else 1) for name, shape in INPUT_SHAPES.items())
    axes = tuple({len(shape): batch} if name in PER_SAMPLE_INPUTS else None for name, shape in INPUT_SHAPES.items())
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            FlatStep(unstacked).eval(),
            examples,
            input_names=list(INPUT_SHAPES),
            output_names=OUTPUT_NAMES,
            dynamic_shapes=(axes,),
            opset_version=18,
            verbose=False,
        )
    assert program is not None
    onnx_ir.passes.common.ClearMetadataAndDocStringPass()(program.model)  # Stack traces name local paths.
    return program.model_proto.SerializeToString()


def quantise_graph(graph: bytes) -> bytes:
    """The graph with 8-bit layers. Each member's first stays exact, since its inputs need more than 256 levels."""
    model = onnx.load_from_string(graph)
    del model.graph.value_info[:]  # The quantiser transposes weights without updating their recorded shapes.
    hidden = {output for node in model.graph.node if node.op_type == "Relu" for output in node.output}
    layers = [f"{node.name}_MatMul" for node in model.graph.node if node.op_type == "Gemm" and node.input[0] in hidden]
    with tempfile.TemporaryDirectory() as scratch:
        source, target = Path(scratch, "exact.onnx"), Path(scratch, "int8.onnx")
        onnx.save(model, source)
        logging.disable(logging.WARNING)  # It advises a preprocessing that the exporter has already done.
        try:
            quantize_dynamic(source, target, per_channel=True, nodes_to_quantize=layers)
        finally:
            logging.disable(logging.NOTSET)
        return target.read_bytes()
