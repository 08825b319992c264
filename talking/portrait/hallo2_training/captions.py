"""What the text adapter learns from: `talk.txt` beside `talk.mp4`."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from safetensors.torch import save

from talking.files import cache_folder, replacing
from talking.portrait.hallo2.checkpoint import Checkpoint, fingerprint
from talking.portrait.hallo2.text import embed_prompts
from talking.progress import Progress, reporting
from talking.training.settings import read_text

_AT_ONCE = 256


def read_captions(videos: Sequence[Path]) -> dict[Path, str]:
    """For the videos that have one. Lines are joined, and an empty file is no caption."""
    captions = {}
    for video in videos:
        names = (video.with_name(stem + suffix) for stem in (video.stem, video.name) for suffix in (".txt", ".TXT"))
        file = next((name for name in names if name.is_file() and name.stat().st_size), None)
        if file and (words := read_text(file).split()):
            captions[video] = " ".join(words)
    return captions


def embed_captions(captions: dict[Path, str], checkpoint: Checkpoint, progress: Progress) -> dict[Path, Path]:
    """For each video, the cached file whose `text` (width,) is its caption's embedding."""
    if not captions:
        return {}
    clip = checkpoint.folder("clip")
    folder = cache_folder("captions-1") / fingerprint(clip / "text_encoder" / "model.safetensors")[:12]
    files = {
        text: folder / f"{hashlib.sha256(text.encode()).hexdigest()[:24]}.safetensors" for text in captions.values()
    }
    missing = [text for text, file in files.items() if not file.exists()]
    starts = range(0, len(missing), _AT_ONCE)
    for start in reporting(starts, "Reading captions", len(starts), progress) if missing else ():
        texts = missing[start : start + _AT_ONCE]
        for text, embedding in zip(texts, embed_prompts(texts, clip), strict=True):
            with replacing(files[text]) as draft:
                draft.write_bytes(save({"text": embedding.clone()}))
    return {video: files[text] for video, text in captions.items()}
