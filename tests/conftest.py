import os
import random
import resource
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import av
import numpy as np
import pytest
import torch
from hypothesis import settings

from talking.media.audio import Sound

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("TALKING_TEST_DATA", Path(__file__).parents[2] / "shared"))
    if not (folder / "footage").is_dir():
        pytest.skip(f"no test data in {folder}; set TALKING_TEST_DATA")
    return folder.resolve()


@pytest.fixture(scope="session")
def said():
    """Three seconds of the example speech, at 16 kHz."""
    return Sound(Path(__file__).parents[1] / "examples" / "speech.mp3").read()[:48_000]


@pytest.fixture(scope="session")
def save_sound():
    def save(path, samples, codec="pcm_s16le", rate=16_000, layout="mono", channel=None, **options):
        """`samples` at 16 kHz in any format; with `channel`, the other channels are silent."""
        planes = np.tile(samples.astype("f4"), (av.AudioLayout(layout).nb_channels, 1))
        if channel is not None:
            planes[np.arange(len(planes)) != channel] = 0
        with av.open(f"file:{path}", "w", options=options) as container:
            stream = container.add_stream(codec, rate, layout=layout)
            frame = av.AudioFrame.from_ndarray(planes, "fltp", layout)
            frame.rate, frame.pts = 16_000, 0
            container.mux(stream.encode(frame))
            container.mux(stream.encode(None))
        return path

    return save


@pytest.fixture(scope="session")
def spoken(tmp_path_factory, save_sound, said):
    return save_sound(tmp_path_factory.mktemp("spoken") / "speech.wav", said)


@pytest.fixture(scope="session")
def full_disk():
    """`with full_disk(n):` no file can grow past n bytes, here or in a process started meanwhile.

    The cause that the system gives is "File too large". Numba's cache counts too, so run the kernels once before.
    """

    @contextmanager
    def limit(size):
        before = resource.getrlimit(resource.RLIMIT_FSIZE)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sys, "dont_write_bytecode", True)  # Python 3.11 would keep a .pyc file that was cut short
            patch.setenv("PYTHONDONTWRITEBYTECODE", "1")
            resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
            try:
                yield
            finally:
                resource.setrlimit(resource.RLIMIT_FSIZE, before)

    return limit


@pytest.fixture(scope="session")
def kill_when():
    """`kill_when(condition, *arguments)` runs Python, and sends it and its children SIGKILL once `condition()` holds.

    It fails if the process ends first. Other keywords go to `Popen`.
    """

    def run(condition, *arguments, **options):
        with subprocess.Popen([sys.executable, *map(str, arguments)], start_new_session=True, **options) as process:
            try:
                deadline = time.monotonic() + 600
                while process.poll() is None and not condition():
                    assert time.monotonic() < deadline, "the point to kill it at never came"
                    time.sleep(0.002)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        assert process.returncode == -signal.SIGKILL, "it ended before the point to kill it at"

    return run


_KILLER = """
import ast, os, signal, sys
_, folder, counts, *sys.argv = sys.argv
def watch(event, arguments):
    global left
    changes = event in ("os.rename", "os.remove", "os.rmdir", "shutil.rmtree") or (event == "open" and arguments[2] & 3)
    # Within rmtree, names are relative to an open folder.
    if changes and (str(arguments[0]).startswith(folder) or (event[:3] == "os." and arguments[-1] not in (-1, None))):
        if (left := left - 1) == 0:
            os.kill(os.getpid(), signal.SIGKILL)
for line in ast.parse(sys.argv[0]).body:  # they take longer than the work, so all runs share them
    if isinstance(line, ast.Import | ast.ImportFrom):
        exec(ast.unparse(line), {})
for kills, left in enumerate(map(int, counts.split())):
    if not os.fork():
        sys.addaudithook(watch)
        exec(sys.argv[0], {"__name__": "__main__"})
        sys.exit()
    if (status := os.waitstatus_to_exitcode(os.wait()[1])) != -signal.SIGKILL:
        os._exit(1 if status else 100 + kills)
os._exit(101 + kills)
"""


@pytest.fixture(scope="session")
def kill_at_write():
    """`kill_at_write(n, folder, code, *arguments)` is `python -c`, with SIGKILL just before change n to `folder`.

    A change is opening a file to write, a rename or a deletion, so the same n is the same point on any machine.
    With a list for n, the code runs for each in turn until it gets to its end. Returns how often it was killed.
    """

    def run(counts, folder, code, *arguments, **options):
        counts = " ".join(map(str, np.atleast_1d(counts)))
        command = [sys.executable, "-c", _KILLER, *map(str, (folder, counts, code, *arguments))]
        status = subprocess.run(command, timeout=600, **options).returncode
        assert status >= 100, "the code failed"
        return status - 100

    return run


@pytest.fixture
def chance(request):
    """Random numbers that are the same in each run of a test. Set TALKING_TEST_SEED for others."""
    return random.Random(request.node.name + os.environ.get("TALKING_TEST_SEED", ""))


@pytest.fixture(scope="session")
def drafts():
    """`drafts(folder)` lists the unfinished files in a folder, at any depth, but for empty ones."""

    def find(folder):
        sizes = {Path(root, name): 0 for root, _, names in os.walk(folder) for name in names if ".draft-" in root}
        for path in sizes:
            with suppress(FileNotFoundError):  # its run may be live
                sizes[path] = path.stat().st_size
        return [path for path, size in sizes.items() if size]

    return find
