import pytest

from talking.cli import main
from talking.portrait.hallo2.checkpoint import own_path

RESULTS = {
    "avatar": lambda folder: folder / "avatar.json",
    "speech": lambda folder: folder / "speech.json",
    "hallo2": lambda folder: own_path(folder, "hallo2"),
    "adapter": lambda folder: folder / "adapter.safetensors",
    "enhancer": lambda folder: own_path(folder, "restorer"),
}


@pytest.mark.parametrize("kind", RESULTS)
def test_a_finished_result_is_refused_before_any_work(kind, footage, checkpoint, small, tmp_path):
    trainer, result = kind.replace("adapter", "hallo2"), RESULTS[kind](tmp_path / "me")
    result.parent.mkdir(parents=True)
    result.write_text("finished")
    start = ["--checkpoint", str(checkpoint)] * (trainer in ("hallo2", "enhancer"))
    with pytest.raises(SystemExit, match=r"finished result.*--overwrite"):
        main(["train", trainer, str(footage), "-o", str(tmp_path / "me"), *small[trainer], *start])
    assert result.read_text() == "finished" and not (tmp_path / "me.work").exists()


def test_overwrite_replaces_a_result_and_its_run(footage, small, tmp_path):
    command = ["train", "enhancer", str(footage / "mute.mp4"), "-o", str(tmp_path / "me"), *small["enhancer"]]
    main(command)
    first = own_path(tmp_path / "me", "restorer").read_bytes()
    main([*command, "--set=seed=1", "--overwrite"])
    assert own_path(tmp_path / "me", "restorer").read_bytes() != first
