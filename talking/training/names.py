"""Stored tensors keep the names that they were released under, whatever the code calls them."""

from collections.abc import Mapping

from torch import Tensor


def stored_name(key: str, names: Mapping[str, str]) -> str:
    """A state dict's dotted key, with each part replaced as `names` says."""
    return ".".join(names.get(part, part) for part in key.split("."))


def renamed(tensors: Mapping[str, Tensor], names: Mapping[str, str]) -> dict[str, Tensor]:
    return {stored_name(key, names): value for key, value in tensors.items()}
