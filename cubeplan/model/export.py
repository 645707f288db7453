"""Turns the rollout step into an ONNX graph, so that the robot needs no PyTorch and no second copy of the model."""

import copy
import logging
import warnings
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnx
import onnx_ir.passes.common
import torch
from torch import Tensor, nn

from cubeplan.control.graph import INPUT_SHAPES, NEXT_STATE_NAMES, PER_SAMPLE_INPUTS
from cubeplan.control.signals import Guide, State
from cubeplan.control.weights import PARAMETERS_FILE
from cubeplan.model.features import Move
from cubeplan.model.layers import Perceptron
from cubeplan.model.rollout import Model
from cubeplan.robot.commands import MAX_OFFSET_RAD
from cubeplan.spatial import Array

_SMALLEST_LINKED = 1024  # Elements.
_SHAKE_RAD = 0.08


class FlatStep(nn.Module):
    """`Model.step` with the graph's flat inputs and outputs."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model

    def forward(self, *tensors: Tensor) -> dict[str, Tensor]:
        named = dict(zip(INPUT_SHAPES, tensors, strict=True))
        state, guide = State(*map(named.get, State._fields)), Guide(*map(named.get, Guide._fields))
        settings: Any = SimpleNamespace(**named)  # Gains and weights are inputs, so changing one needs no export.
        outputs = self.model.step(state, named["residuals"], named["correction"], guide, settings, settings)._asdict()
        outputs = dict(zip(NEXT_STATE_NAMES, outputs.pop("state"), strict=False)) | outputs
        return {name: value for name, value in outputs.items() if value is not None}


class _Dense(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(weight.clone()), nn.Parameter(bias.clone())

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.addmm(self.bias, inputs, self.weight)


class _Unstacked(nn.Module):
    """A perceptron as separate MLPs, whose weights ONNX Runtime packs once and whose activations stay in cache."""

    def __init__(self, perceptron: Perceptron) -> None:
        super().__init__()
        stacks = [(layer.get_parameter("weight"), layer.get_parameter("bias")[:, 0]) for layer in perceptron]
        chains = (
            [module for weights, biases in stacks for module in (_Dense(weights[index], biases[index]), nn.ReLU())]
            for index in range(len(stacks[0][0]))
        )
        self.members = nn.ModuleList(nn.Sequential(*chain[:-1]) for chain in chains)

    def forward(self, inputs: Tensor) -> Tensor:
        rows = [part.reshape(-1, inputs.shape[-1]) for part in inputs.unbind()]
        outputs = torch.stack([member(rows[index % len(rows)]) for index, member in enumerate(self.members)])
        return outputs.reshape(len(self.members), -1, *inputs.shape[2:-1], outputs.shape[-1])


def unstack(model: Model) -> FlatStep:
    step = FlatStep(copy.deepcopy(model)).eval()
    for name, module in list(step.named_modules()):
        if isinstance(module, Perceptron):
            step.set_submodule(name, _Unstacked(module))
    return step


@torch.no_grad()
def largest_inputs(step: FlatStep, examples: Move) -> dict[str, Array]:
    """Each input's largest size on the examples, for the ensemble's layers, under their weights' names."""
    names = {module: f"{name}.weight" for name, module in step.named_modules() if isinstance(module, _Dense)}
    largest: dict[str, Array] = {}

    def note(module: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        if isinstance(module, _Dense):
            largest[names[module]] = inputs[0].abs().amax(0).numpy()

    # A search tries far wilder actions than were ever taken.
    state = State(*(torch.cat([part, part], -1) for part in examples.state))
    shaken_rad = examples.offsets_rad + _SHAKE_RAD * torch.randn(
        examples.offsets_rad.shape, generator=torch.Generator()
    )
    offsets_rad = torch.cat([examples.offsets_rad, shaken_rad.clip(-MAX_OFFSET_RAD, MAX_OFFSET_RAD)], -1)
    with nn.modules.module.register_module_forward_pre_hook(note):
        step.model.ensemble(Move(state, offsets_rad))
    return largest


@torch.no_grad()
def export_graph(step: FlatStep) -> onnx.ModelProto:
    """The graph keeps only the inputs that this model uses."""
    batch = torch.export.Dim("batch")
    examples = tuple(torch.rand(*shape, 7 if name in PER_SAMPLE_INPUTS else 1) for name, shape in INPUT_SHAPES.items())
    axes = tuple({len(shape): batch} if name in PER_SAMPLE_INPUTS else None for name, shape in INPUT_SHAPES.items())
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            step,
            examples,
            input_names=list(INPUT_SHAPES),
            output_names=list(step(*examples)),
            dynamic_shapes=(axes,),
            opset_version=18,
            verbose=False,
        )
    assert program is not None
    onnx_ir.passes.common.ClearMetadataAndDocStringPass()(program.model)  # Stack traces name local paths.
    for unused in [value for value in program.model.graph.inputs if not value.uses()]:
        program.model.graph.inputs.remove(unused)
    graph = program.model_proto
    del graph.graph.value_info[:]  # ONNX Runtime infers these shapes again.
    return graph


def link_parameters(graph: onnx.ModelProto, parameters: bytes) -> bytes:
    """The graph's file, in which each large tensor that the parameters' file holds is only a reference into that."""
    linked, casts = copy.deepcopy(graph), []
    for tensor in linked.graph.initializer:
        values = onnx.numpy_helper.to_array(tensor)
        if values.dtype != np.float32 or values.size < _SMALLEST_LINKED:
            continue
        name, halves = tensor.name, values.astype(np.float16)
        if np.array_equal(halves, values) and (offset := parameters.find(halves.tobytes())) >= 0:
            tensor.CopyFrom(onnx.numpy_helper.from_array(halves, f"{name}.stored"))
            onnx.external_data_helper.set_external_data(tensor, PARAMETERS_FILE, offset, halves.nbytes)
            tensor.ClearField("raw_data")
            casts.append(onnx.helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT))
    for cast in casts:
        linked.graph.node.insert(0, cast)
    return linked.SerializeToString()
