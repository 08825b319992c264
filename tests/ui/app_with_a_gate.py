"""The app, whose videos wait half way for as long as its cache has a file called `gate`. They can still be stopped."""

import os
import time
from pathlib import Path

from talking.ui import launch
from talking.ui.background import Background

GATE, report = Path(os.environ["TALKING_CACHE"], "gate"), Background._report


def report_and_wait(self, task, done, total):
    report(self, task, done, total)
    while task in ("Rendering", "Animating") and done > total / 2 and GATE.exists():
        time.sleep(0.05)
        report(self, task, done, total)


Background._report = report_and_wait
launch.main()
