"""Gaussians in the PLY layout of the original 3DGS, which splat viewers read."""

from pathlib import Path

import torch

from talking.files import replacing
from talking.splat.scene import Gaussians


def write_ply(path: Path, gaussians: Gaussians, comment: str = "") -> None:
    means, rotations, scales, opacities, harmonics = (part.detach().cpu() for part in gaussians)
    # Some viewers assume all three degrees, so the higher ones are written even where they are zero.
    higher = torch.nn.functional.pad(harmonics[:, 1:].mT, (0, 16 - harmonics.shape[1])).flatten(1)
    columns = [means, torch.zeros_like(means), harmonics[:, 0], higher, opacities[:, None].logit(1e-6), scales.log()]
    table = torch.cat([*columns, torch.nn.functional.normalize(rotations)], 1)
    names = ["x", "y", "z", "nx", "ny", "nz", *(f"f_dc_{i}" for i in range(3)), *(f"f_rest_{i}" for i in range(45))]
    names += ["opacity", *(f"scale_{i}" for i in range(3)), *(f"rot_{i}" for i in range(4))]
    header = ["ply", "format binary_little_endian 1.0", " ".join(["comment AI-generated.", *comment.split()])]
    header += [f"element vertex {len(table)}", *(f"property float {name}" for name in names), "end_header\n"]
    with replacing(path) as draft:
        draft.write_bytes("\n".join(header).encode("ascii", "replace") + table.numpy().astype("<f4").tobytes())
