"""Names, outputs and settings on the command line."""

import shutil
from pathlib import Path

import pytest

from talking import TalkingError
from talking.files import PRESETS
from talking.media.video import read_frames
from tests.field.makers import greys, halved, sound_file, video_file


@pytest.fixture
def here(tmp_path, monkeypatch, said, photo):
    """A working folder with a.wav, a.mp4 and a.png."""
    monkeypatch.chdir(tmp_path)
    sound_file("a.wav", said[:1280])
    video_file("a.mp4", greys(2), samples=said[:1280])
    shutil.copy(photo, "a.png")
    return tmp_path


@pytest.mark.parametrize("stem", ["-one", "pipe:0 100%d 'é\""])
def test_odd_names_work_as_they_are_typed(here, command, stem):
    audio, image = (str(Path(f"a.{suffix}").rename(f"{stem}.{suffix}")) for suffix in ("wav", "png"))
    command("avatar", audio, "-o", f"{stem}.mp4", "--size=64", "--yaw", "-12.5", "--background", image)
    command("portrait", image, audio, "--voice", audio, "-o", f"{stem}/new/{stem}.mkv", "--engine=instant")
    assert [len(list(read_frames(name))) for name in (f"{stem}.mp4", f"{stem}/new/{stem}.mkv")] == [2, 2]


@pytest.mark.parametrize(
    "start",
    [
        "avatar a.mp4",
        "avatar a.wav --voice a.mp4",
        "avatar a.wav --emotion a.mp4",
        "sweep a.mp4",
        "portrait a.png a.mp4 --engine=instant",
        "portrait a.png a.mp4 --engine=hallo2",
        "eval grid-s1 a.mp4",
    ],
)
def test_the_output_is_settled_before_any_work(here, command, capsys, start):
    before = Path("a.mp4").read_bytes()
    Path("folder.mp4").mkdir()
    causes = {here / "a.mp4": "overwrite an input", "a.wav/out.mp4": "cannot write", "folder.mp4": "is a folder"}
    for output, cause in (causes | {"out.gif": "must end in"}).items():
        with pytest.raises(TalkingError, match=f"{Path(output).name}: .*{cause}"):
            command(*start.split(), "-o", output)
    assert Path("a.mp4").read_bytes() == before and capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train avatar a.mp4 -o a.wav", "a.wav.*cannot write"),
        ("train speech a.mp4 -o a.wav", "a.wav.*cannot write"),
        ("drift a.mp4 --plot drift.txt", "drift.txt: .*must end in"),
    ],
)
def test_other_outputs_are_settled_before_the_footage_is_looked_at(here, command, words, message):
    with pytest.raises(TalkingError, match=message):
        command(*words.split())


@pytest.mark.parametrize("name", ["speech.json", "articulator.safetensors"])
def test_a_damaged_speech_model_gives_a_message(here, command, monkeypatch, name):
    shutil.copytree(PRESETS / "speech", "ears")
    halved(here / "ears" / name)
    monkeypatch.setenv("TALKING_SPEECH", str(here / "ears"))
    with pytest.raises(TalkingError, match="ears: the speech model is damaged"):
        command("avatar", "a.wav", "-o", "out.mp4", "--size=64")
    assert not Path("out.mp4").exists()
