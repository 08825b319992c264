"""The app under the real `spaces` package, which forks and pickles. Only its calls to the card are left out."""

import sys

sys.modules["torch"] = None  # without torch, `spaces` makes no CUDA call
import spaces.utils  # noqa: E402

del sys.modules["torch"]
from talking.ui import launch, zerogpu  # noqa: E402

spaces.utils.self_cgroup_device_path = lambda: "/"
zerogpu.SLICE_SECONDS = zerogpu.MARGIN_SECONDS = 0  # one clip in each call, however quick the tiny model is
launch.main()
