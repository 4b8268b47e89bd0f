"""A layer that is built without values gets those of the checkpoint, and drawn ones for the rest."""

# ruff: noqa: E402
import runpy
import sys
from pathlib import Path

import pytest
from extras import require

require("torch", "transformers")

import torch
from safetensors.torch import save_file
from torch.testing import assert_close
from transformers import PretrainedConfig, PreTrainedModel

from skcrf.torch import CRF

NAMES = ["crf.start_transitions", "crf.end_transitions", "crf.transitions"]


class Model(PreTrainedModel):
    config_class = PretrainedConfig

    def __init__(self, config):
        super().__init__(config)
        self.linear = torch.nn.Linear(2, 3)
        self.crf = CRF(config.num_labels, labels=config.id2label, constraints=[("LABEL_0", "LABEL_0")])
        self.post_init()


@pytest.fixture(autouse=True)
def raw_memory_is_nan():
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


def checkpoint(folder, kept):
    model = Model(PretrainedConfig(num_labels=3))
    state = {
        name: value + 5 for name, value in model.state_dict().items() if name in kept or name not in NAMES
    }
    model.config.save_pretrained(folder)
    save_file(state, folder / "model.safetensors", {"format": "pt"})
    return state


def check(model, state):
    for name, parameter in model.crf.named_parameters("crf"):
        assert type(parameter) is torch.nn.Parameter and parameter.requires_grad
        if name in state:
            assert_close(parameter.data, state[name])
        else:
            assert parameter.std() > 0 and parameter.abs().max() <= 0.1
    assert model.crf.decode(9 * torch.eye(model.crf.num_tags)[[0, 0], None]) != [[0, 0]]


@pytest.mark.parametrize("kept", [[], NAMES[:1], NAMES[2:], NAMES])
def test_what_a_checkpoint_lacks_is_drawn_and_the_rest_is_kept(tmp_path, kept):
    state = checkpoint(tmp_path, kept)
    check(Model.from_pretrained(tmp_path), state)
    with torch.device("meta"):
        model = Model(PretrainedConfig(num_labels=3))
    model.float().to_empty(device="cpu").load_state_dict(state, strict=False)
    check(model, state)


def test_another_number_of_tags(tmp_path):
    checkpoint(tmp_path, NAMES)
    check(Model.from_pretrained(tmp_path, num_labels=4, ignore_mismatched_sizes=True), {})


def test_a_models_own_initialisation_wins(tmp_path):
    class Own(Model):
        def _init_weights(self, module):
            if isinstance(module, CRF):
                module.transitions.data.fill_(2)

    checkpoint(tmp_path, [])
    check(Own.from_pretrained(tmp_path), {"crf.transitions": torch.full((3, 3), 2.0)})


def test_the_fine_tuning_example_learns(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["fine_tune.py", str(tmp_path)])
    names = runpy.run_path(str(Path(__file__).parents[2] / "docs/examples/fine_tune.py"))
    assert float(capsys.readouterr().out.split()[-1]) > 0.6
    assert_close(names["saved"].crf.state_dict(), names["model"].crf.state_dict())
