from dataclasses import dataclass, field
from typing import Any

from talking.errors import TalkingError
from talking.training.settings import require_ranges

_PARTS = ("motion", "everything", "adapter")


@dataclass(frozen=True)
class Hallo2Settings:
    """The keys of `talking train hallo2 --config FILE` and `--set`. docs/hallo2-training.md describes them."""

    scratch: bool = False
    network: dict[str, Any] = field(default_factory=dict)  # changes to the AnimationConfig

    appearance_steps: int = 30_000
    appearance_batch: int = 4
    motion_steps: int = 28_000
    motion_batch: int = 4
    motion_trains: str = "motion"

    learning_rate: float = 1e-5
    adapter_rate: float = 1e-4
    warm_up: int = 0
    cool_down: float = 0.0
    recompute: bool = True

    patch_drop: float = 0.25
    motion_noise: float = 0.25
    motion_stride: int = 4
    unconditional: float = 0.1
    dropout: float = 0.05

    hold_out_every: int = 16
    test_examples: int = 128
    seed: int = 0

    def __post_init__(self) -> None:
        shares = dict.fromkeys(("cool_down", "patch_drop", "unconditional", "dropout"), (0, 1))
        counts = dict.fromkeys(("appearance_batch", "motion_batch", "motion_stride"), (1, 1024))
        require_ranges(self, test_examples=(2, 10**6), **shares, **counts)
        if self.motion_trains not in _PARTS:
            raise TalkingError(f"The setting motion_trains must be one of {', '.join(_PARTS)}.")
        if not self.appearance_steps + self.motion_steps:
            raise TalkingError("With appearance_steps and motion_steps both 0, nothing would train.")
        if self.scratch and (self.motion_trains == "adapter" or not self.appearance_steps):
            raise TalkingError('From scratch, appearance_steps cannot be 0, and motion_trains cannot be "adapter".')

    @property
    def changes_network(self) -> bool:
        return bool(self.appearance_steps) or self.motion_trains != "adapter"
