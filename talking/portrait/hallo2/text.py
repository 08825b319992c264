"""The paper's text control: a CLIP embedding becomes a scale and a shift for each attending layer of the denoiser."""

from pathlib import Path

import torch
from torch import Tensor, nn

from talking.models import from_transformers
from talking.portrait.hallo2.checkpoint import reading
from talking.portrait.hallo2.config import AdapterConfig


class TextAdapter(nn.Module):
    def __init__(self, config: AdapterConfig) -> None:
        super().__init__()
        self.config = config
        self.hidden = nn.Sequential(nn.Linear(config.text_width, config.hidden), nn.SiLU())
        self.outputs = nn.ModuleList(nn.Linear(config.hidden, 2 * width) for width in config.widths)
        for parameter in self.outputs.parameters():  # untrained, it changes nothing
            nn.init.zeros_(parameter)

    def forward(self, embedding: Tensor) -> list[Tensor]:
        """(batch, text width) -> per layer (batch, 2, width)"""
        hidden = self.hidden(embedding)
        return [output(hidden).unflatten(-1, (2, -1)) for output in self.outputs]


@torch.no_grad()
def embed_prompts(prompts: list[str], folder: Path) -> Tensor:
    """CLIP's pooled embeddings (prompts, text width), from a folder with `tokenizer/` and `text_encoder/`."""
    with reading(folder):
        encoder = from_transformers("CLIPTextModel", folder / "text_encoder", dtype=torch.float32)
        tokenizer = from_transformers("CLIPTokenizer", folder / "tokenizer")
    tokens = tokenizer(
        prompts, padding=True, truncation=True, max_length=encoder.config.max_position_embeddings, return_tensors="pt"
    )
    return encoder(**tokens).pooler_output
