from dataclasses import dataclass
from typing import Annotated

from talking.validation import Option, Validated


@dataclass(frozen=True)
class SpeechSettings(Validated):
    steps: Annotated[int, Option(low=1, high=10**7)] = 4000
    takes: Annotated[int, Option(low=1, high=10**6)] = 1600  # ten-second examples, 0.4 MB each on disk
    hold_out_every: int = 16  # the first clip and every 16th after it are left for testing; 0 keeps all
    seed: int = 0
    credit: str = ""
    licence: str = ""
