from dataclasses import dataclass

from talking.training.settings import require_ranges


@dataclass(frozen=True)
class SpeechSettings:
    steps: int = 4000
    takes: int = 1600  # ten-second examples, 0.4 MB each on disk
    hold_out_every: int = 16  # the first clip and every 16th after it are left for testing; 0 keeps all
    seed: int = 0
    credit: str = ""
    licence: str = ""

    def __post_init__(self) -> None:
        require_ranges(self, steps=(1, 10**7), takes=(1, 10**6))
