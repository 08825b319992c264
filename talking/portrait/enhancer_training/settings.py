from dataclasses import dataclass, field
from typing import Annotated, Any

from talking.errors import TalkingError
from talking.footage.shots import SHORTEST
from talking.validation import Option, Validated


@dataclass(frozen=True)
class EnhancerSettings(Validated):
    """The keys of `talking train enhancer --config FILE` and `--set`. docs/hallo2-training.md describes them."""

    scratch: bool = False
    network: dict[str, Any] = field(default_factory=dict)  # changes to the RestorerConfig

    codebook_steps: int = 0
    code_steps: int = 550_000
    fusion_steps: int = 0
    temporal_only: bool = True
    batch: Annotated[int, Option(low=1, high=1024)] = 4
    frames: Annotated[int, Option(low=2, high=SHORTEST)] = 16
    learning_rate: float = 1e-4
    adversarial: float = 0.05

    # The harshest degradation, at 512 px.
    blur: Annotated[float, Option(high=50)] = 15.0
    shrink: Annotated[float, Option(low=1, high=64)] = 30.0
    noise: Annotated[float, Option(high=128)] = 20.0
    jpeg: Annotated[int, Option(low=1, high=100)] = 30

    hold_out_every: int = 16
    test_examples: Annotated[int, Option(low=1, high=10**6)] = 32
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.codebook_steps + self.code_steps + self.fusion_steps:
            raise TalkingError("With codebook_steps, code_steps and fusion_steps all 0, nothing would train.")
        whole = self.codebook_steps and self.code_steps and self.fusion_steps and not self.temporal_only
        if (self.scratch or self.codebook_steps) and not whole:
            raise TalkingError(
                "From scratch or with a new codebook, every part must train: codebook_steps, code_steps and "
                "fusion_steps cannot be 0, and temporal_only must be false."
            )
