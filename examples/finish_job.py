"""Finish, on your own GPU, a Hallo2 job that you downloaded from the app. Run it again to carry on after a stop.

python examples/finish_job.py job.zip portrait.mp4 [CHECKPOINT [ADAPTER]]
"""

import shutil
import sys
from pathlib import Path

from talking import TalkingError
from talking.files import discard, input_file, output_file, replacing
from talking.portrait.hallo2 import engine
from talking.progress import TerminalProgress

archive, output, *weights = map(Path, sys.argv[1:])
job = archive.with_suffix(".work")
try:
    output_file(output, archive)
    if not job.exists():
        with replacing(job) as draft:
            shutil.unpack_archive(input_file(archive), draft, "zip")
    engine.advance(job, engine.Runtime(*weights[:2]), progress=TerminalProgress())
    print(engine.export(job, output).path)
    discard(job)
except TalkingError as error:
    sys.exit(str(error))
