import math
import os
import runpy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

from talking import threads
from talking.threads import cpu_quota, torch_in_order


@pytest.mark.parametrize(
    ("group", "limits", "cores"),
    [
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, math.inf),
        ("0::/a.slice/b", {"a.slice/cpu.max": "150000 100000", "a.slice/b/cpu.max": "max 100000"}, 1.5),
        ("3:cpu,cpuacct:/docker/1", {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 0.5),
        ("3:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, math.inf),
        (None, {}, math.inf),
    ],
)
def test_a_container_s_cpu_quota_is_read(tmp_path, group, limits, cores):
    texts = {f"sys/fs/cgroup/{name}": text for name, text in limits.items()}
    for name, text in (texts | ({"proc/self/cgroup": group} if group else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert cpu_quota(tmp_path) == cores


def test_two_cpus_on_a_large_host_give_two_workers_and_two_of_torch_s_threads(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(Path, "read_text", lambda path: "200000 100000" if path.name == "cpu.max" else "0::/")
    loaded = runpy.run_path(threads.__file__)
    loaded["share_cpu_quota"]()
    assert (loaded["CORES"], os.environ) == (2, {"OMP_NUM_THREADS": "2"})


def test_workers_use_one_thread_and_leave_every_other_threads_count_alone():
    def counts():
        with ThreadPoolExecutor(1) as new:
            return torch.get_num_threads(), new.submit(torch.get_num_threads).result()

    before = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        unfinished = torch_in_order(lambda _: torch.get_num_threads(), range(99), workers=1)
        assert [next(unfinished) for _ in range(9)] == [1] * 9
        assert counts() == (3, 3)
    finally:
        torch.set_num_threads(before)
