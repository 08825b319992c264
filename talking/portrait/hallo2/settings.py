"""What a caller chooses: `Settings` decide the frames, and `Runtime` which weights make them, and where."""

from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from talking.errors import TalkingError

if TYPE_CHECKING:
    import torch

_RANGES = {
    "steps": (1, 1000),
    "guidance": (0, 20),
    "seed": (0, 2**63 - 1),
    "pose_weight": (0, 5),
    "face_weight": (0, 5),
    "lip_weight": (0, 5),
    "patch_drop": (0, 1),
    "motion_noise": (0, 5),
    "long_side": (64, 4096),
    "fidelity": (0, 1),
}


@dataclass(frozen=True)
class Settings:
    steps: int = 40
    guidance: float = 3.5  # 1 turns it off, which halves the work
    seed: int = 42
    pose_weight: float = 1.0  # how strongly the sound moves the head, the face and the lips
    face_weight: float = 1.0
    lip_weight: float = 1.0
    patch_drop: float = 0.25  # the share of the motion frames' pixels, outside the face, that turn grey
    motion_noise: float = 0.0  # the deviation of the paper's noise on the motion frames' latents
    prompt: str = ""  # needs an adapter
    four_k: bool = False
    long_side: int = 3840  # of a 4K video
    fidelity: float = 1.0  # of 4K faces: 0 trusts the codebook, and 1 stays closest to the animated face

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            value = getattr(self, name)
            whole = isinstance(getattr(Settings, name), int)
            if not (isinstance(value, Integral if whole else Real) and low <= float(value) <= high):
                raise TalkingError(f"{name} must be a {'whole ' * whole}number from {low} to {high}, not {value!r}.")


@dataclass(frozen=True)
class Runtime:
    checkpoint: Path | None = None  # a folder in the released layout; what it lacks comes from the model cache
    adapter: Path | None = None  # a text adapter
    device: str | None = None  # by default accelerate's choice
    half: bool | None = None  # float16; by default everywhere but on a CPU
    offload: bool | None = None  # keep idle networks in main memory; by default on cards under 12 GB
    attention: Literal["native", "xformers"] = "native"  # native is torch's fused attention (SDPA)
    compile: bool = False  # compile the denoiser's blocks at first use
    packages: Path | None = None  # or run blocks that were compiled ahead of time into this folder

    def __post_init__(self) -> None:
        if self.packages and (self.compile or self.attention != "native"):
            raise TalkingError("Blocks compiled ahead of time cannot be compiled again or use another attention.")

    def dtype(self, device: "torch.device") -> "torch.dtype":
        import torch

        half = device.type != "cpu" if self.half is None else self.half
        return torch.float16 if half else torch.float32
