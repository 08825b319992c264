"""Google's three face networks on LiteRT."""

import os
import threading
from functools import cache
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from flatbuffers import flexbuffers

from talking import models

# Tensor numbers in the mesh graph: inputs, then outputs.
_MESH_PARTS = {
    "trunk": ([0], [719, 710, 35, 191]),  # points, presence, features, coarse points
    "lips": ([199], [463, 697]),  # hidden activations, outline
    "left eye": ([200], [465, 700, 703]),  # the same, and the iris
    "right eye": ([201], [469, 704, 707]),
}
_per_thread, _first_use = threading.local(), threading.Lock()


def run(name: str, pixels: np.ndarray) -> list[np.ndarray]:
    """The outputs of "detector", "matte" or a part of the mesh for one input [h, w, c]. Safe on threads."""
    interpreters = _per_thread.__dict__
    if name not in interpreters:
        with _first_use:
            _silence_first_log()
        interpreter = Interpreter(model_content=_graphs()[name], num_threads=1)
        interpreter.allocate_tensors()
        outputs = [detail["index"] for detail in interpreter.get_output_details()]
        interpreters[name] = interpreter, interpreter.get_input_details()[0]["index"], outputs
    interpreter, entry, outputs = interpreters[name]
    interpreter.set_tensor(entry, np.asarray(pixels, np.float32)[None])
    interpreter.invoke()
    return [interpreter.get_tensor(index)[0] for index in outputs]


@cache
def _silence_first_log() -> None:
    """LiteRT announces its first XNNPACK delegate on the process's stderr, and has no setting to stop that."""
    first = Interpreter(model_content=_graphs()["lips"], num_threads=1)
    with open(os.devnull, "wb") as nowhere, open(os.dup(2), "wb") as stderr:  # noqa: PTH123
        os.dup2(nowhere.fileno(), 2)
        try:
            first.allocate_tensors()
        finally:
            os.dup2(stderr.fileno(), 2)


@cache
def _files() -> list[bytes]:
    folder = models.locate("face-tracker")
    return [(folder / file).read_bytes() for file in models.MODELS["face-tracker"].files]


@cache
def _graphs() -> dict[str, bytes]:
    detector, mesh, matte = _files()
    return {"detector": detector, "matte": matte} | {name: _cut(mesh, *ends) for name, ends in _MESH_PARTS.items()}


def _cut(content: bytes, inputs: list[int], outputs: list[int]) -> bytes:
    """The graph between two sets of tensors, which leaves out the custom operations that stock LiteRT rejects."""
    model = schema.ModelT.InitFromPackedBuf(content, 0)
    graph, needed, kept = model.subgraphs[0], set(outputs), []
    for operator in reversed(graph.operators):
        if (needed - set(inputs)) & set(operator.outputs):
            kept.append(operator)
            needed |= set(operator.inputs)
    graph.operators, graph.inputs, graph.outputs = kept[::-1], inputs, outputs
    model.signatureDefs = model.metadata = None
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


@cache
def refinements() -> dict[str, dict[str, Any]]:
    """For the lips and each eye, the options of the custom operation that says where its network looks."""
    model = schema.ModelT.InitFromPackedBuf(_files()[1], 0)
    options = [
        flexbuffers.Loads(bytes(operator.customOptions))
        for operator in model.subgraphs[0].operators
        if model.operatorCodes[operator.opcodeIndex].customCode == b"Landmarks2TransformMatrix"
    ]
    return dict(zip(("lips", "left eye", "right eye"), options, strict=True))
