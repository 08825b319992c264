"""The `talking` command. Heavy modules are imported only by the command that needs them."""

import argparse
import dataclasses
import json
import os
import re
import sys
import tomllib
from collections.abc import Iterable, Sequence
from functools import partial
from importlib import import_module
from itertools import pairwise
from typing import Any

from talking import models
from talking.avatar.look import DEFAULT_BACKGROUND, DEFAULT_SUBJECT, MAX_PITCH, MAX_SIDE, MAX_YAW, Look
from talking.errors import TalkingError
from talking.files import input_file
from talking.progress import Progress, TerminalProgress, silent
from talking.result import Result

Parser = argparse.ArgumentParser


def main(arguments: Sequence[str] | None = None) -> None:
    options = vars(_parser().parse_args(_with_dashed_names(sys.argv[1:] if arguments is None else arguments)))
    command, progress = options.pop("command"), TerminalProgress()
    try:
        try:
            for name in ("image", "audio", "voice"):
                if name in options:
                    input_file(options[name])  # before the seconds that importing torch takes
            command(progress=progress, **options)
        finally:
            progress.close()
    except TalkingError as error:
        sys.exit(f"talking: {error}")
    except OSError as error:
        sys.exit(f"talking: {error.filename or 'a file'}: {error.strerror or error}.")
    except KeyboardInterrupt:
        sys.exit(130)


def _with_dashed_names(words: Sequence[str]) -> list[str]:
    """argparse would take -talk.wav for an option, so an output or an existing file is given to it as ./-talk.wav."""
    outputs = ("-o", "--output", "--plot", "--job")
    return [
        f"./{word}" if re.match(r"-[^-].", word) and (before in outputs or os.path.exists(word)) else word  # noqa: PTH110
        for before, word in pairwise(["", *words])
    ]


def _tell(notes: Iterable[str]) -> None:
    for note in notes:
        print(note, file=sys.stderr)


def _show(result: Result) -> None:
    _tell([*result.notes, f"Made by the {result.engine} engine."])
    print(result.path)


def _avatar(**options: Any) -> None:
    from talking.avatar.render import render_avatar

    _show(render_avatar(**options))


def _portrait(changes: Sequence[dict[str, Any]] = (), **options: Any) -> None:
    from talking.portrait.render import render_portrait

    _show(render_portrait(hallo2={name: value for change in changes for name, value in change.items()}, **options))


def _sweep(**options: Any) -> None:
    from talking.avatar.sweep import render_sweep

    _show(render_sweep(**options))


def _export(output: str, progress: TerminalProgress, device: str | None = None, **controls: Any) -> None:
    from talking.avatar.render import export_ply

    path, notes = export_ply(Look(**controls), output, device, progress)
    _tell(notes)
    print(path)


def _evaluate(as_json: bool = False, **options: Any) -> None:
    from talking.evaluation.avatars import evaluate

    scores = evaluate(**options)
    print(json.dumps(scores) if as_json else "\n".join(f"{name:18} {value}" for name, value in scores.items()))


def _drift(video: str, progress: TerminalProgress, as_json: bool = False, plot: str | None = None) -> None:
    from talking.evaluation.drift import measure_drift, plot_drift, plot_file

    plot_path = plot_file(plot, video) if plot else None
    report = measure_drift(video, progress)
    if plot_path:
        plot_drift(report, plot_path)
    print(json.dumps(dataclasses.asdict(report)) if as_json else report)


def _train(
    trainer: tuple[str, str, str],
    progress: Progress,
    config: str | None = None,
    changes: Sequence[str] = (),
    **options: Any,
) -> None:
    from talking.training.settings import read_settings

    package, kind, function = trainer
    settings = read_settings(getattr(import_module(f"talking.{package}.settings"), kind), config, changes)
    train, leads = (
        getattr(import_module(f"talking.{package}.{'run' if 'avatar' in package else 'train'}"), function),
        models.processes().is_main_process,
    )
    output = train(
        settings=settings, progress=progress if leads else silent, report=lambda line: _tell([line] * leads), **options
    )
    if leads:
        print(output)


def _models(progress: TerminalProgress, fetch: Sequence[str] = ()) -> None:
    for name in fetch:
        models.locate(name)
    for name, model in models.MODELS.items():
        state = "cached" if models.cached(name) else "missing"
        terms = model.licence + ("" if model.commercial else " (non-commercial)")
        print(f"{name:13}{state:8}{model.megabytes:5} MB  {model.purpose:40}{terms}")


def _seed(text: str) -> int:
    if not text.isdecimal() or len(text) > 18:
        raise argparse.ArgumentTypeError("must be a whole number, 0 or more")
    return int(text)


def _setting(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise argparse.ArgumentTypeError("must be TOML, such as guidance=2.5, compile=true or 'a=\"text\"'") from error


def _add_command(commands: Any, name: str, run: Any, about: str, output: str | None = None) -> Parser:
    # Options that are not given are left out, so that the Python function's defaults are the only ones.
    parser = commands.add_parser(name, help=about, description=about, argument_default=argparse.SUPPRESS)
    parser.set_defaults(command=run)
    if output:
        parser.add_argument("-o", "--output", required=True, metavar=output)
    return parser


def _add_device(parser: Parser) -> None:
    parser.add_argument("--device", help="cpu, cuda, cuda:1 and so on (default: the best one here)")


def _add_speech(parser: Parser, voice: bool = True) -> None:
    parser.add_argument("audio", metavar="AUDIO", help="any file with a sound track")
    if voice:
        parser.add_argument("--voice", metavar="FILE", help="a clean voice track that drives the lips in AUDIO's place")
    parser.add_argument("--seed", type=_seed, metavar="N", help="varies blinks and head motion")
    _add_device(parser)


def _add_emotion_and_style(parser: Parser) -> None:
    for kind, source, other in (("emotion", "NAME|IMAGE|VIDEO", "neutral"), ("style", "NAME|IMAGE", "no style")):
        parser.add_argument(f"--{kind}", metavar=source)
        parser.add_argument(f"--{kind}-b", metavar=source, help=f"what to blend with (default: {other})")
        parser.add_argument(f"--{kind}-weight", type=float, metavar="A", help=f"the share of --{kind} (default: 1)")
    parser.add_argument("--keep-colour", action="store_true", help="take the style's strokes but not its colours")


def _add_look(parser: Parser) -> None:
    parser.add_argument(
        "--subject", metavar="NAME|DIR", help=f"a preset or a trained folder (default: {DEFAULT_SUBJECT})"
    )
    parser.add_argument("--size", metavar="PX|WxH", help=f"up to {MAX_SIDE} a side")
    parser.add_argument("--yaw", type=float, metavar="DEG", help=f"up to {MAX_YAW} each way")
    parser.add_argument("--pitch", type=float, metavar="DEG", help=f"up to {MAX_PITCH} each way")
    parser.add_argument("--background", metavar="COLOUR|IMAGE|transparent", help=f"default: {DEFAULT_BACKGROUND}")
    _add_emotion_and_style(parser)


def _add_trainer(trainers: Any, name: str, package: str, about: str) -> Parser:
    run = partial(_train, (package, f"{name.capitalize()}Settings", f"train_{name}"))
    parser = _add_command(trainers, name, run, about, "DIR")
    parser.add_argument("footage", nargs="+", metavar="FOOTAGE", help="videos, or folders of them")
    parser.add_argument("--config", metavar="FILE", help="settings in TOML, or the name of a preset")
    parser.add_argument("--set", dest="changes", action="append", metavar="NAME=VALUE", help="change one setting")
    parser.add_argument(
        "--overwrite", action="store_true", help="replace a finished result, or a run with other settings"
    )
    return parser


def _parser() -> Parser:
    top = Parser(prog="talking", description="Turn speech into talking-head video.")
    commands = top.add_subparsers(required=True, metavar="COMMAND")

    parser = _add_command(commands, "avatar", _avatar, "make a 3D avatar say AUDIO", "OUT.mp4")
    _add_speech(parser)
    _add_look(parser)

    parser = _add_command(commands, "portrait", _portrait, "make a photo say AUDIO", "OUT.mp4")
    parser.add_argument("image", metavar="IMAGE")
    _add_speech(parser)
    parser.add_argument("--prompt", metavar="TEXT", help='the expression, such as "smiling warmly"')
    parser.add_argument("--4k", dest="four_k", action="store_true", help="a long side of 3840")
    parser.add_argument("--engine", choices=["auto", "hallo2", "instant"])
    parser.add_argument("--steps", type=int, metavar="N", help="Hallo2's diffusion steps")
    parser.add_argument("--checkpoint", metavar="DIR", help="Hallo2's weights")
    parser.add_argument("--adapter", metavar="FILE", help="Hallo2's text adapter")
    parser.add_argument(
        "--set", dest="changes", type=_setting, action="append", metavar="NAME=VALUE", help="a finer Hallo2 setting"
    )
    parser.add_argument("--job", metavar="DIR", help="where Hallo2 keeps work that can resume")

    trainers = commands.add_parser("train", help="train a model").add_subparsers(required=True, metavar="MODEL")
    parser = _add_trainer(trainers, "avatar", "avatar.train", "an avatar, from one person's videos")
    parser.add_argument(
        "--stylised", action="append", metavar="DIR", help="stylised videos of them, to learn as a style"
    )
    _add_trainer(trainers, "speech", "speech_training", "the speech model and the face template")
    start = "the weights to start from (default: the released ones)"
    parser = _add_trainer(trainers, "hallo2", "portrait.hallo2_training", "Hallo2, or its text adapter")
    parser.add_argument("--checkpoint", metavar="DIR", help=start)
    parser.add_argument("--adapter", metavar="FILE", help="the text adapter to start from")
    parser = _add_trainer(trainers, "enhancer", "portrait.enhancer_training", "the face restorer of Hallo2's 4K stage")
    parser.add_argument("--checkpoint", metavar="DIR", help=start)

    parser = _add_command(commands, "eval", _evaluate, "compare an avatar with real clips of its person")
    parser.add_argument("subject", metavar="SUBJECT")
    parser.add_argument("clips", nargs="+", metavar="CLIP")
    parser.add_argument("-o", "--output", dest="video", metavar="OUT.mp4", help="a side-by-side video")
    parser.add_argument("--still", metavar="CLIP", help="the training clip that gives the still baseline")
    parser.add_argument("--json", dest="as_json", action="store_true")
    _add_device(parser)

    parser = _add_command(commands, "drift", _drift, "measure face shape, colour and lip sync, minute by minute")
    parser.add_argument("video", metavar="VIDEO")
    parser.add_argument("--plot", metavar="OUT.png")
    parser.add_argument("--json", dest="as_json", action="store_true")

    parser = _add_command(commands, "sweep", _sweep, "make one grid video across weights or angles", "OUT.mp4")
    _add_speech(parser, voice=False)
    _add_look(parser)
    parser.add_argument("--across", nargs="+", choices=["emotion", "style", "yaw", "pitch"], help="one row for each")

    parser = _add_command(commands, "export", _export, "write an avatar as a 3DGS PLY", "OUT.ply")
    parser.add_argument("subject", metavar="SUBJECT")
    _add_emotion_and_style(parser)
    _add_device(parser)

    parser = _add_command(commands, "models", _models, "list the pretrained models, or fetch some")
    parser.add_argument("--fetch", nargs="+", choices=list(models.MODELS), metavar="NAME")
    return top
