"""Parse the arguments, run a subcommand, and turn whatever goes wrong into one line."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NoReturn

from .._utils import Explained, printable
from .._version import __version__
from . import _convert, _demo, _eval, _inspect, _tag, _train, _tune
from ._console import tell

_COMMANDS = {
    "demo": _demo,
    "train": _train,
    "tag": _tag,
    "eval": _eval,
    "tune": _tune,
    "inspect": _inspect,
    "convert": _convert,
}
_EXAMPLES = """\
examples:
  skcrf demo
  skcrf train train.conll -o ner.skcrf
  skcrf tag ner.skcrf new.conll > tagged.conll
  skcrf eval ner.skcrf test.conll

"skcrf COMMAND --help" describes a command."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"skcrf: error: {printable(message)}. See {self.prog} --help.\n")


def _parser() -> argparse.ArgumentParser:
    style: dict[str, Any] = {"formatter_class": argparse.RawDescriptionHelpFormatter, "allow_abbrev": False}
    parser = _Parser(prog="skcrf", description="Train and run sequence taggers.", epilog=_EXAMPLES, **style)
    parser.add_argument("--version", action="version", version=f"skcrf {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, module in _COMMANDS.items():
        command = commands.add_parser(name, help=module.HELP.split("\n")[0], description=module.HELP, **style)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with these arguments, or with the process's, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _report("warning", _text_of(message))
            status = _run(argv)
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        tell("skcrf: interrupted")
        status = 130
    except BrokenPipeError:
        _report("error", "the output was closed before the end.")
        status = 141
    except Exception as error:
        if os.environ.get("SKCRF_TRACEBACK"):
            raise
        _report("error", _cause(error))
        status = 1
    _settle_output()
    return status


def _run(argv: Sequence[str] | None) -> int:
    try:
        options = _parser().parse_args(argv)
    except SystemExit as stop:
        return int(stop.code or 0)
    options.run(options)
    return 0


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, MemoryError):
        return str(error) or "out of memory."
    if isinstance(error, (ValueError, TypeError, OSError)):
        return _text_of(error)
    return f"unexpected {error!r}. Set SKCRF_TRACEBACK=1 to see where, and please report it."


def _text_of(problem: object) -> str:
    return problem.message(on_command_line=True) if isinstance(problem, Explained) else str(problem)


def _report(kind: str, message: str) -> None:
    tell(f"skcrf: {kind}: {printable(message)}")


def _settle_output() -> None:
    """Python flushes once more at exit, and would print that failure too."""
    try:
        sys.stdout.flush()
    except (OSError, KeyboardInterrupt):
        with suppress(OSError), open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), sys.stdout.fileno())
