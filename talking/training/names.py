"""Stored tensors keep the names that they were released under, whatever the code calls them."""

from collections.abc import Mapping

from torch import Tensor


def renamed(tensors: Mapping[str, Tensor], names: Mapping[str, str]) -> dict[str, Tensor]:
    """A state dict with each part of each dotted key replaced as `names` says."""
    return {".".join(names.get(part, part) for part in key.split(".")): value for key, value in tensors.items()}
