import os
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file

from talking.files import cache_folder

RUN = """
import sys
from talking.cli import main
from talking.training import loop
loop._LOG_STEPS, loop._CHECKPOINT_SECONDS, loop._CHECKPOINT_SHARE = 2, 0, float("inf")
main(sys.argv[1:])
"""


@pytest.mark.slow
@pytest.mark.parametrize("trainer", ["avatar", "speech", "hallo2", "enhancer"])
def test_killed_at_random_writes_a_trainer_still_ends_with_the_same_weights(
    trainer, footage, checkpoint, small, tmp_path, kill_at_write, chance, drafts
):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache" / "face-tracker").symlink_to(cache_folder("face-tracker"))
    environment = os.environ | {"TALKING_CACHE": str(tmp_path / "cache")}
    start = ["--checkpoint", checkpoint] * (trainer in ("hallo2", "enhancer"))

    def command(name):
        return [RUN, "train", trainer, footage / "happy", "-o", tmp_path / name, *small[trainer], *start]

    for writes in (chance.randint(4, 25), chance.randint(25, 55)):  # in preparation, and then in training
        assert kill_at_write(writes, tmp_path, *command("broken"), env=environment)
    for name in ("broken", "whole"):
        subprocess.run([sys.executable, "-c", *command(name)], env=environment, check=True)
    results = list((tmp_path / "whole").rglob("*.safetensors"))
    assert results and not drafts(tmp_path)
    for path in results:
        a, b = load_file(path), load_file(tmp_path / "broken" / path.relative_to(tmp_path / "whole"))
        assert all(torch.equal(a[name], b[name]) for name in a)
