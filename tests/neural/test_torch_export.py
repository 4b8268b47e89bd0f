"""The layer's decoders agree, and the one in tensor operations survives tracing and export."""

# ruff: noqa: E402
import pytest
from extras import require

require("torch")

import torch
from torch.testing import assert_close

from skcrf.torch import CRF

NAMES = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]
LOWEST = torch.finfo(torch.float32).min


class Decoder(torch.nn.Module):
    def __init__(self, method="decode_tensor", batch_first=True):
        super().__init__()
        torch.manual_seed(0)
        self.method, self.crf = method, CRF(5, batch_first, labels=NAMES, constraints="bio")
        for parameter in self.parameters():
            torch.nn.init.normal_(parameter)

    def forward(self, emissions, mask, allowed):
        return getattr(self.crf, self.method)(emissions, mask, allowed=allowed)


def random_batch(*shape):
    allowed = (torch.rand(*shape, 5) < 0.8) | (torch.arange(5) == 0)
    return torch.randn(*shape, 5), torch.rand(shape) < 0.7, allowed


def padded(paths, mask):
    tags = torch.tensor([tag for path in paths for tag in path], dtype=torch.int64)
    return torch.full(mask.shape, -100).masked_scatter(mask, tags)


@pytest.mark.parametrize("offset", [100, -1e4, 1e9, -1e9, LOWEST])
@pytest.mark.parametrize("length", [30, 2048])
def test_a_constant_that_a_tokens_scores_share_changes_nothing(offset, length):
    crf, (emissions, mask, allowed) = Decoder().crf, random_batch(2, length)
    emissions[:, ::3] += offset
    plain = emissions.double() - emissions.double().amax(dim=2, keepdim=True)
    best = [ranked[0][0] for ranked in crf.nbest(plain, mask, n=2, allowed=allowed)]
    assert crf.decode(emissions, mask, allowed=allowed) == best
    assert [ranked[0][0] for ranked in crf.nbest(emissions, mask, n=2, allowed=allowed)] == best
    assert_close(crf.decode_tensor(emissions, mask, allowed=allowed), tags := padded(best, mask))
    assert_close(crf.marginals(emissions, mask), crf.marginals(plain, mask).float())
    assert_close(crf(emissions, tags), crf(plain, tags).float(), rtol=1e-4, atol=0)


@pytest.mark.parametrize("n_tags", [1, 3, 9, 37])
def test_ties_are_broken_alike(n_tags):
    torch.manual_seed(0)
    crf = CRF(n_tags).requires_grad_(False)
    for parameter in crf.parameters():
        parameter.random_(2)
    emissions = torch.randint(2, (7, 40, n_tags)).float()
    paths = crf.decode(emissions)
    for n in 1, 4:
        assert [ranked[0][0] for ranked in crf.nbest(emissions, n=n)] == paths
    assert crf.decode_tensor(emissions).T.tolist() == paths


@pytest.mark.parametrize("shape", [(0, 3), (2, 0)])
def test_empty_batches(shape):
    assert Decoder()(*random_batch(*shape)).shape == shape


@pytest.mark.parametrize("method", ["decode", "nbest", "marginals", "spans"])
def test_what_leaves_the_graph_is_not_traced_or_exported(method):
    for capture in torch.jit.trace, lambda *arguments: torch.export.export(*arguments, strict=False):
        with pytest.raises(RuntimeError, match="Call decode_tensor"):
            capture(Decoder(method), random_batch(2, 3))


def test_the_loss_is_not_traced():
    with pytest.raises(RuntimeError, match="Call decode_tensor"):
        torch.jit.trace(CRF(5), (torch.zeros(2, 3, 5), torch.zeros(2, 3).long()))


def exported(decoder, way, path):
    example, names = random_batch(2, 3), ["emissions", "mask", "allowed"]
    if way == "eager":
        return decoder
    if way == "trace":
        return torch.jit.trace(decoder, example)
    require("onnx", "onnxruntime")
    import onnxruntime

    axes = {name: {0: "batch", 1: "length"} for name in names}
    if way == "dynamo":
        if torch.__version__ < "2.13":
            pytest.skip("older exporters may lack the loop")
        require("onnxscript")
        torch.onnx.export(decoder, example, path, input_names=names, dynamic_shapes=axes)
    else:
        legacy = {"dynamo": False} if torch.__version__ >= "2.5" else {}
        torch.onnx.export(decoder, example, path, input_names=names, dynamic_axes=axes, **legacy)
    session = onnxruntime.InferenceSession(path)
    return lambda *batch: torch.from_numpy(
        session.run(None, {name: each.numpy() for name, each in zip(names, batch, strict=True)})[0]
    )


@pytest.mark.parametrize("way", ["eager", "trace", "torchscript", "dynamo"])
def test_any_batch_size_and_length_after_export(way, tmp_path):
    decoder = Decoder().eval()
    run = exported(decoder, way, str(tmp_path / "decoder.onnx"))
    for shape in (1, 1), (9, 2), (1, 300), (5, 17):
        emissions, mask, allowed = random_batch(*shape)
        emissions[:, 1::5] = LOWEST
        emissions[~mask] = torch.nan
        expected = padded(decoder.crf.decode(emissions, mask, allowed=allowed), mask)
        assert_close(run(emissions, mask, allowed), expected)
    mask[:3, 4], expected[:4] = True, -100
    emissions[0, 4, 1], emissions[1, 4, 1], allowed[2, 4], mask[3] = torch.nan, torch.inf, False, False
    assert_close(run(emissions, mask, allowed), expected)
