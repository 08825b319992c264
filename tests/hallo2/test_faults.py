"""Kills and full disks, under a job with and without the 4K stage."""

import pickle
from contextlib import ExitStack

import numpy as np
import pytest

from talking.errors import TalkingError
from talking.jobs import Job
from talking.media.audio import Sound
from talking.media.video import read_frames
from talking.portrait.hallo2 import engine
from talking.portrait.hallo2.engine import Runtime, Settings

RUN = """
import pickle, sys
from pathlib import Path
import transformers.models.wav2vec2.modeling_wav2vec2
from talking.files import output_file
from talking.portrait.hallo2 import engine, work
call, log = pickle.loads(Path(sys.argv[1]).read_bytes()), Path(sys.argv[2])
output = output_file(call["output"])
if output.read_bytes() == b"old" or any(output.parent.glob("*.work")):
    with log.open("a", buffering=1) as file:
        engine.animate(**call, progress=lambda _task, done, _total: print(done, file=file))
"""


def frames(path):
    return np.array(list(read_frames(path)))


@pytest.fixture(scope="module", params=[False, pytest.param(True, marks=pytest.mark.slow)], ids=["plain", "4k"])
def job(request, checkpoint, drawing, buzz, tmp_path_factory):
    """The arguments of a job of 4 clips in 2 segments, and the frames that it gives when nothing goes wrong."""
    call = {"portrait": drawing[0], "points": drawing[1], "sound": Sound(buzz(2))}
    call |= {"settings": Settings(steps=1, four_k=request.param, long_side=160)}
    call |= {"runtime": Runtime(checkpoint, device="cpu")}
    return call, frames(engine.animate(**call, output=tmp_path_factory.mktemp("unbroken") / "out.mp4").path)


@pytest.fixture
def output(tmp_path):
    (tmp_path / "videos").mkdir()
    (path := tmp_path / "videos" / "out.mp4").write_text("old")
    return path


@pytest.mark.slow
def test_a_job_that_is_killed_again_and_again_gives_the_same_frames(job, output, kill_at_write, chance, tmp_path):
    (tmp_path / "call").write_bytes(pickle.dumps(job[0] | {"output": output}))
    counts = [chance.randint(5, 45) for _ in range(40)]
    assert 3 < kill_at_write(counts, output.parent, RUN, tmp_path / "call", tmp_path / "log") < 40
    done = np.loadtxt(tmp_path / "log")
    assert (np.maximum.accumulate(done) - done).max() <= 1  # no kill cost more than the clip in hand
    assert np.array_equal(frames(output), job[1])
    assert list(output.parent.iterdir()) == [output]


def test_a_full_disk_at_each_stage_names_the_file_and_loses_nothing(job, output, full_disk):
    folder = output.with_name("job")
    call = job[0] | {"output": output, "job": folder}

    def fails(name, size, when):
        """The disk fills as soon as `when()` holds."""
        with pytest.raises(TalkingError) as caught, ExitStack() as stack:

            def progress(*_):
                if when():
                    stack.enter_context(full_disk(size))

            progress()
            engine.animate(**call, progress=progress)
        assert str(caught.value) == f"{output.parent / name}: cannot be written (File too large)."
        assert output.read_text() == "old" and not list(output.parent.rglob(".*"))

    fails("job", 100_000, lambda: True)
    assert not folder.exists()
    fails("job/clips/000001.npy", 9000, (folder / "state.safetensors").exists)
    fails("job/segments/000000.mp4", 900, (folder / "clips" / "000002.npy").exists)
    fails("out.mp4", 9000, lambda: not Job(folder).pending())
    reports = []
    engine.animate(**call, progress=lambda _task, *counts: reports.append(counts))
    assert reports == [(6, 6)]
    assert np.array_equal(frames(output), job[1])
