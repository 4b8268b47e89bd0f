"""The options for a pretrained encoder, and what must be settled before one is loaded."""

import os
from argparse import Namespace
from typing import Any

from ._console import shows_progress
from ._parameters import assignment


def add_encoder_settings(group: Any, examples: str) -> None:
    group.add_argument(
        "--encoder-set",
        type=assignment,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help=f"a parameter of the encoder, such as {examples}",
    )


def prepare_loading(name: str, options: Namespace, advice: str = "") -> None:
    """Hugging Face would take a missing folder for a malformed name, and draws bars even into a log."""
    if (os.path.isabs(name) or name.startswith(".")) and not os.path.isdir(name):
        raise ValueError(f"The encoder's folder {name} is not there. {advice}".rstrip())
    if not shows_progress(options):
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
