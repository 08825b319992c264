import os


class TalkingError(Exception):
    """Something that the user can put right. Its message names the cause, and is shown without a traceback."""


class InputError(TalkingError):
    """A fault of one input file. A trainer can leave that file out, as it could not a full disk."""

    def __init__(self, path: str | os.PathLike[str], cause: str) -> None:
        super().__init__(path, cause)
        self.path, self.cause = path, cause

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"
