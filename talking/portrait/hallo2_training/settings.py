from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from talking.errors import TalkingError
from talking.validation import Option, Validated


@dataclass(frozen=True)
class Hallo2Settings(Validated):
    """The keys of `talking train hallo2 --config FILE` and `--set`. docs/hallo2-training.md describes them."""

    scratch: bool = False
    network: dict[str, Any] = field(default_factory=dict)  # changes to the AnimationConfig

    appearance_steps: int = 30_000
    appearance_batch: Annotated[int, Option(low=1, high=1024)] = 4
    motion_steps: int = 28_000
    motion_batch: Annotated[int, Option(low=1, high=1024)] = 4
    motion_trains: Literal["motion", "everything", "adapter"] = "motion"

    learning_rate: float = 1e-5
    adapter_rate: float = 1e-4
    warm_up: int = 0
    cool_down: Annotated[float, Option(high=1)] = 0.0
    recompute: bool = True

    patch_drop: Annotated[float, Option(high=1)] = 0.25
    motion_noise: float = 0.25
    motion_stride: Annotated[int, Option(low=1, high=1024)] = 4
    unconditional: Annotated[float, Option(high=1)] = 0.1
    dropout: Annotated[float, Option(high=1)] = 0.05

    hold_out_every: int = 16
    test_examples: Annotated[int, Option(low=2, high=10**6)] = 128
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.appearance_steps + self.motion_steps:
            raise TalkingError("With appearance_steps and motion_steps both 0, nothing would train.")
        if self.scratch and (self.motion_trains == "adapter" or not self.appearance_steps):
            raise TalkingError('From scratch, appearance_steps cannot be 0, and motion_trains cannot be "adapter".')

    @property
    def changes_network(self) -> bool:
        return bool(self.appearance_steps) or self.motion_trains != "adapter"
