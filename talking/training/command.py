"""A trainer as a command, for `talking train` and for `accelerate launch -m`."""

import argparse
import json
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from talking.commands import add_options, explain, run
from talking.errors import TalkingError
from talking.models import processes
from talking.progress import Progress, TerminalHint, silent
from talking.training.settings import read_settings


def _emit(**event: object) -> None:
    print(json.dumps(event), flush=True)


@dataclass(frozen=True)
class Trainer:
    options: type
    settings: type
    train: Callable[..., Path]

    def __call__(
        self,
        progress: Progress,
        config: str | None = None,
        changes: Mapping[str, Any] | None = None,
        events: bool = False,
        **given: Any,
    ) -> None:
        """With `events`, standard output has an object a line, with "step", "note", "error" or "output"."""
        leads = processes().is_main_process

        def report(note: str) -> None:
            if leads and not events:
                print(note, file=sys.stderr)
            elif leads and not isinstance(note, TerminalHint):
                _emit(note=note)

        progress = silent if not leads else (lambda *step: _emit(step=step)) if events else progress
        try:
            settings: Any = read_settings(self.settings, config, changes)
            output = self.train(settings=settings, progress=progress, report=report, **given)
        except (TalkingError, OSError) as error:
            if events:
                _emit(error=explain(error))
            raise
        if leads:
            print(json.dumps({"output": str(output)}) if events else output)

    def main(self) -> None:
        parser = argparse.ArgumentParser()
        parser.set_defaults(command=self)
        add_options(parser, self.options)
        run(parser)
