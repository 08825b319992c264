"""Short texts as vectors, which lie close together when they mean the same."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from talking import models


@cache
def _model() -> tuple[Any, Any]:
    # Importing transformers takes seconds, which only a prompt should pay.
    from tokenizers import Tokenizer
    from transformers import BertModel
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    folder = models.locate("sentences")
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    return tokenizer, BertModel.from_pretrained(folder).eval()


def embed(texts: Sequence[str]) -> np.ndarray:
    """Unit vectors [texts, 384]."""
    import torch

    tokenizer, model = _model()
    tokens = [tokenizer.encode(text).ids for text in texts]
    vectors = np.empty((len(texts), model.config.hidden_size), np.float32)
    for length in set(map(len, tokens)):  # batches of one length need no padding
        batch = [index for index, ids in enumerate(tokens) if len(ids) == length]
        with torch.inference_mode():
            vectors[batch] = model(torch.tensor([tokens[index] for index in batch])).last_hidden_state.mean(1).numpy()
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
