"""Short texts as vectors, which lie close together when they mean the same."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from talking import models


@cache
def _tokenizer() -> Any:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(models.locate("sentences") / "tokenizer.json"))
    tokenizer.no_padding()
    return tokenizer


@cache
def _model() -> Any:
    return models.from_transformers("BertModel", "sentences")


def in_vocabulary(word: str) -> bool:
    """Whether the model knows an English word whole. The vector of one that it splits into pieces means little."""
    return word.isascii() and word.isalpha() and _tokenizer().token_to_id(word) is not None


def embed(texts: Sequence[str]) -> np.ndarray:
    """Unit vectors [texts, 384]."""
    import torch

    tokenizer, model = _tokenizer(), _model()
    tokens = [tokenizer.encode(text).ids for text in texts]
    vectors = np.empty((len(texts), model.config.hidden_size), np.float32)
    for length in set(map(len, tokens)):  # batches of one length need no padding
        batch = [index for index, ids in enumerate(tokens) if len(ids) == length]
        with torch.inference_mode():
            vectors[batch] = model(torch.tensor([tokens[index] for index in batch])).last_hidden_state.mean(1).numpy()
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
