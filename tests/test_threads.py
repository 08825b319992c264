from concurrent.futures import ThreadPoolExecutor

import torch

from talking.threads import torch_in_order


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
