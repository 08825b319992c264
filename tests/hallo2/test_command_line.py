import pytest

from talking.cli import main
from talking.media.video import read_frames


@pytest.fixture
def command(shared, buzz, tmp_path):
    image = shared / "stills" / "portraits" / "grace_hopper.jpg"
    return [str(part) for part in ("portrait", image, buzz(0.1), "-o", tmp_path / "out.mp4", "--engine", "hallo2")]


def test_every_flag_reaches_the_engine(command, checkpoint, tmp_path, capsys):
    flags = ["--checkpoint", checkpoint, "--adapter", checkpoint / "adapter.safetensors", "--job", tmp_path / "job"]
    main(
        [
            *command,
            *map(str, flags),
            "--steps",
            "1",
            "--prompt",
            "glad",
            "--4k",
            "--device",
            "cpu",
            "--set=guidance=2.5",
        ]
    )
    assert [frame.shape[0] for frame in read_frames(tmp_path / "out.mp4")] == [3840] * 3
    assert "through the text adapter" in capsys.readouterr().err
    assert all(part in (tmp_path / "job" / "job.json").read_text() for part in ('"steps": 1', '"guidance": 2.5'))


def test_a_wrong_checkpoint_gives_one_message_and_no_output(command, tmp_path):
    with pytest.raises(SystemExit, match="absent: not a Hallo2 checkpoint"):
        main([*command, "--checkpoint", str(tmp_path / "absent")])
    assert not list(tmp_path.iterdir())
