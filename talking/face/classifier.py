"""Whether a mesh lies on a human face, and whether that face's mouth and eyes can be seen.

The mesh's own activations settle most faces. The doubtful ones are shown to ResNet-18. Both are read by linear
probes, which `presets/faces/fit.py` fits.
"""

from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from safetensors.numpy import load_file

from talking import models
from talking.face.mesh import Mesh, Region, around, fit_mesh
from talking.files import PRESETS

if TYPE_CHECKING:
    from torch import Tensor

PROBES = PRESETS / "faces" / "probes.safetensors"
# ImageNet's classes. It takes brush strokes for feathers and scales, so other animals are left to the probe.
_MAMMALS, _SUNGLASSES = slice(151, 389), slice(836, 838)
_SURELY_ANIMAL, _SURELY_SUNGLASSES = 0.75, 0.9  # probabilities
_PRESENCE_WEIGHT, _FUR_WEIGHT = 0.2, 4
_NORM_TENSORS = "running_mean", "running_var", "weight", "bias"
_MEAN, _DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
# Logits: under the first, the mesh's probe decides alone; over the second, both probes together say yes.
_PLAIN_LIPS, _COVERED = -2.0, 2.0
_PLAIN_EYES, _SHADED = -6.5, -1.3


def human_score(image: np.ndarray, mesh: Mesh) -> float:
    """A logit that `mesh` lies on a human face, of flesh, paint or stone. Minus infinity on an animal's."""
    region = around(mesh.points)
    features, close = resnet_features(image, region)
    wide = _resnet(region._replace(angle=0).crop(image, 160, 1.2))[2]  # as it lies, since a turned dog is not known
    # The close view alone takes deep wrinkles for an ape's, and the wide one alone sees the pet in someone's arms.
    if close[_MAMMALS].sum() * wide[_MAMMALS].sum() > _SURELY_ANIMAL:
        return -np.inf
    return _probe("face", features["face"]) + _PRESENCE_WEIGHT * mesh.presence - _FUR_WEIGHT * wide[_MAMMALS].sum()


def mouth_covered(image: np.ndarray, mesh: Mesh) -> bool:
    """By a mask, a hand, a microphone, the tongue or anything else."""
    if (lips := _probe("lips code", mesh.codes[0])) < _PLAIN_LIPS:
        return False
    return (lips + 2 * _probe("mouth", resnet_features(image, around(mesh.points))[0]["mouth"])) / 3 > _COVERED


def wears_sunglasses(image: np.ndarray, points: np.ndarray) -> bool:
    mesh = fit_mesh(image, around(points))
    if not mesh or (eyes := _probe("eyes code", np.concatenate(mesh.codes[1:]))) < _PLAIN_EYES:
        return False
    features, classes = resnet_features(image, around(points))
    return bool(
        (eyes + 3 * _probe("eyes", features["eyes"])) / 4 > _SHADED or classes[_SUNGLASSES].sum() > _SURELY_SUNGLASSES
    )


def resnet_features(image: np.ndarray, region: Region) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """What each probe reads, by its name, and the probabilities of ImageNet's classes [1000]."""
    middle, last, classes = _resnet(region.crop(image, 128, 0.8))
    parts = {
        "face": [last],
        "mouth": [middle[:, 5:7, 3:5], last[:, 2:, 1:3]],
        "eyes": [middle[:, 2:4, 2:6], last[:, :2, 1:3]],
    }
    return {name: np.concatenate([part.mean((1, 2)) for part in maps]) for name, maps in parts.items()}, classes


def _probe(name: str, features: np.ndarray) -> float:
    weights = _probes()[name]
    return float(features @ weights[:-1] + weights[-1])


@cache
def _probes() -> dict[str, np.ndarray]:
    return load_file(PROBES)


@cache
def _weights() -> "dict[str, Tensor]":
    from safetensors.torch import load_file

    return load_file(models.locate("resnet") / "model.safetensors")


def _resnet(picture: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The last two maps [c, h, w] and the classes [1000] for uint8 [h, w, 3]. Importing transformers takes seconds."""
    import torch
    from torch.nn import functional

    weights = _weights()

    def convolve(maps: "Tensor", name: str, stride: int = 1) -> "Tensor":
        kernel = weights[f"{name}.convolution.weight"]
        mean, variance, gain, bias = (weights[f"{name}.normalization.{part}"] for part in _NORM_TENSORS)
        maps = functional.conv2d(maps, kernel, None, stride, kernel.shape[-1] // 2)
        return functional.batch_norm(maps, mean, variance, gain, bias)

    maps = torch.from_numpy((picture / np.float32(255) - _MEAN) / _DEVIATION).permute(2, 0, 1)[None]
    maps, stages = functional.max_pool2d(convolve(maps, "resnet.embedder.embedder", 2).relu(), 3, 2, 1), []
    for stage in range(4):
        for layer in range(2):
            name, stride = f"resnet.encoder.stages.{stage}.layers.{layer}", 2 if stage and not layer else 1
            shortcut = convolve(maps, f"{name}.shortcut", stride) if stride > 1 else maps
            maps = (convolve(convolve(maps, f"{name}.layer.0", stride).relu(), f"{name}.layer.1") + shortcut).relu()
        stages.append(maps[0].numpy())
    logits = functional.linear(maps.mean((2, 3)), weights["classifier.1.weight"], weights["classifier.1.bias"])
    return stages[2], stages[3], logits[0].softmax(0).numpy()
