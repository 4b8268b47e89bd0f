"""The PyTorch layer against pytorch-crf, enumeration and finite differences."""

# ruff: noqa: E402
import copy
import io
import pickle
from pathlib import Path

import numpy as np
import pytest
from enumeration import all_paths, by_enumeration, by_forward_backward, score_paths
from extras import require

require("torch", "torchcrf")

import torch
import torchcrf
from seqeval.metrics.sequence_labeling import get_entities
from torch.testing import assert_close

from skcrf._utils import InputError
from skcrf.torch import CRF

pytestmark = pytest.mark.filterwarnings("ignore:where received a uint8")

NAMES = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]
HOLES = torch.tensor([[0, 1, 0, 1, 1, 0], [1, 1, 1, 0, 0, 1], [0, 0, 0, 0, 0, 0], [0, 0, 1, 0, 0, 0]]).bool()
TAGS = torch.tensor([[4, 1, 4, 2, 0, 99], [3, 4, 0, -7, 2, 1], [2, 2, 2, 2, 2, 2], [0, 0, 3, 0, 0, 0]])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def random_layer(n_tags=5, batch_first=True, **options):
    layer = CRF(n_tags, batch_first, **options)
    for parameter in layer.parameters():
        torch.nn.init.normal_(parameter)
    return layer


def bio_layer():
    return random_layer(labels=NAMES, constraints="bio").double()


def random_emissions(*shape, dtype=torch.float64):
    return torch.randn(*shape or (4, 6, 5), dtype=dtype, requires_grad=True)


def partial_labels():
    return (torch.rand(4, 6, 5) < 0.4) | torch.nn.functional.one_hot(TAGS.clamp(0, 4), 5).bool()


def with_gradients(layer, emissions, *arguments, upstream=None, **options):
    value = layer(emissions, *arguments, **options)
    return value, *torch.autograd.grad(value, [emissions, *layer.parameters()], upstream)


def plain_scores(layer, emissions):
    """The states and steps that the enumeration takes, with BIO's rule written out."""
    start, end, steps = (parameter.detach().numpy().copy() for parameter in layer.parameters())
    for inside in 2, 4:
        start[inside] = -np.inf
        steps[[tag for tag in range(5) if tag not in (inside - 1, inside)], inside] = -np.inf
    states = emissions.detach().numpy().copy()
    states[0] += start
    states[-1] += end
    return states, steps


@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize(("n_tags", "dtype"), [(1, torch.float64), (9, torch.float32), (37, torch.float64)])
def test_values_gradients_and_paths_equal_those_of_pytorch_crf(kernels, batch_first, n_tags, dtype):
    ours, theirs = random_layer(n_tags, batch_first).to(dtype), torchcrf.CRF(n_tags, batch_first).to(dtype)
    theirs.load_state_dict(ours.state_dict())
    mask = torch.arange(7) < torch.tensor([[7], [1], [4]])
    mask = mask if batch_first else mask.T
    emissions, tags = random_emissions(*mask.shape, n_tags, dtype=dtype), torch.randint(n_tags, mask.shape)
    for reduction, given in ("none", mask), ("sum", None), ("mean", mask.byte()), ("token_mean", mask):
        upstream = torch.tensor([1, -2, 0.5] if reduction == "none" else -1.5, dtype=dtype)
        found, expected = (
            with_gradients(layer, emissions, tags, given, reduction, upstream=upstream)
            for layer in (ours, theirs)
        )
        assert_close(found, expected, rtol=0, atol=1e-11 if dtype == torch.float64 else 3e-5)
        assert ours.decode(emissions, given) == theirs.decode(emissions, given)


def test_a_seed_a_state_dict_and_the_repr_carry_over():
    theirs = torchcrf.CRF(5)
    torch.manual_seed(0)
    ours = CRF(5, labels=NAMES, constraints="bio")
    assert list(ours.state_dict()) == list(theirs.state_dict())
    assert_close(ours.state_dict(), theirs.state_dict())
    assert repr(ours) == repr(theirs)


@pytest.mark.parametrize(
    "call",
    [
        lambda cls: cls(0),
        lambda cls: cls(3).decode(torch.zeros(2, 3)),
        lambda cls: cls(3).decode(torch.zeros(2, 2, 4)),
        lambda cls: cls(3).decode(torch.zeros(2, 1, 3), torch.ones(1, 2)),
        lambda cls: cls(3)(torch.zeros(2, 1, 3), torch.zeros(1, 2).long()),
        lambda cls: cls(3)(torch.zeros(2, 1, 3), torch.zeros(2, 1).long(), reduction="foo"),
    ],
)
def test_what_pytorch_crf_refuses_is_a_value_error_here_too(call):
    with pytest.raises(ValueError):
        call(torchcrf.CRF)
    with pytest.raises(ValueError, match=r"^(num_tags|emissions|mask|tags|reduction) must"):
        call(CRF)


@pytest.mark.parametrize("partial", [False, True])
@pytest.mark.parametrize("scale", [1, 500])
def test_holes_constraints_and_partial_labels_equal_enumeration(kernels, partial, scale):
    layer, emissions, sets = bio_layer(), scale * random_emissions(), partial_labels()
    for row in range(4):
        upstream, kept = torch.eye(4).double()[row], HOLES[row]
        values, by_emission, by_start, by_end, by_step = with_gradients(
            layer, emissions, sets if partial else TAGS, HOLES, "none", upstream=upstream
        )
        assert not by_emission[row, ~kept].any()
        if not kept.any():
            assert values[row] == 0 and not by_step.any()
            continue
        states, steps = plain_scores(layer, emissions[row, kept])
        permitted = sets[row, kept].numpy() if partial else np.eye(5, dtype=bool)[TAGS[row, kept].numpy()]
        free, known = (
            by_enumeration(states, steps),
            by_enumeration(np.where(permitted, states, -np.inf), steps),
        )
        tokens, pairs = known.tokens - free.tokens, (known.pairs - free.pairs).sum(axis=0)
        found = values[row].detach(), by_emission[row, kept], by_start, by_end, by_step
        expected = known.log_z - free.log_z, tokens, tokens[0], tokens[-1], pairs
        assert_close(found, tuple(map(torch.tensor, expected)), rtol=0, atol=1e-9)


@pytest.mark.parametrize("reduction", ["none", "token_mean"])
@pytest.mark.parametrize("partial", [False, True])
def test_gradcheck(partial, reduction):
    layer, tags = bio_layer(), partial_labels() if partial else TAGS

    def likelihood(emissions, *parameters):
        named = dict(zip(layer.state_dict(), parameters, strict=True))
        return torch.func.functional_call(layer, named, (emissions, tags, HOLES, reduction))

    assert torch.autograd.gradcheck(likelihood, (random_emissions(), *layer.parameters()))


@pytest.mark.parametrize("restricted", [False, True])
def test_predictions_equal_enumeration(kernels, restricted):
    layer, emissions, allowed = bio_layer(), random_emissions(), partial_labels() if restricted else None
    decoded, marginals, spans = (
        method(emissions, HOLES, allowed=allowed) for method in (layer.decode, layer.marginals, layer.spans)
    )
    ranked = layer.nbest(emissions, HOLES, n=4, allowed=allowed)
    assert (decoded[2], ranked[2], spans[2]) == ([], [([], 0)], [])
    assert not marginals[~HOLES].any() and any(spans)
    for row in 0, 1, 3:
        states, steps = plain_scores(layer, emissions[row, HOLES[row]])
        if restricted:
            states[~allowed[row, HOLES[row]].numpy()] = -np.inf
        (paths, scores), answer = all_paths(states, steps), by_enumeration(states, steps)
        best = np.argsort(-scores)[: min(4, np.isfinite(scores).sum())]
        assert decoded[row] == paths[best[0]].tolist()
        assert [tags for tags, _ in ranked[row]] == paths[best].tolist()
        assert [log_p for _, log_p in ranked[row]] == pytest.approx(scores[best] - answer.log_z)
        assert_close(marginals[row, HOLES[row]].numpy(), answer.tokens)
        entities = [get_entities([NAMES[tag] for tag in path]) for path in paths]
        assert [(span.type, span.start, span.end - 1) for span in spans[row]] == entities[best[0]]
        for span, entity in zip(spans[row], entities[best[0]], strict=True):
            has_it = [entity in each for each in entities]
            assert span.probability == pytest.approx(np.exp(scores[has_it] - answer.log_z).sum())


def test_an_ignored_tag_is_a_hole_and_a_hole_may_hold_anything():
    layer, emissions = bio_layer(), random_emissions()
    expected = with_gradients(layer, emissions, TAGS, HOLES, "token_mean")
    spoilt = emissions.detach().masked_fill(~HOLES[..., None], torch.nan).requires_grad_()
    assert_close(with_gradients(layer, spoilt, TAGS.masked_fill(~HOLES, -100), None, "token_mean"), expected)
    assert layer.decode(spoilt, HOLES) == layer.decode(emissions, HOLES)
    assert layer(emissions, torch.full((4, 6), -100), reduction="token_mean") == 0


@pytest.mark.parametrize("shape", [(0, 3, 5), (2, 0, 5)])
def test_empty_batches(shape):
    layer, emissions = random_layer(), random_emissions(*shape)
    for reduction in "sum", "mean", "token_mean":
        results = with_gradients(layer, emissions, torch.zeros(shape[:2]).long(), reduction=reduction)
        assert not any(result.any() for result in results)
    assert layer.decode(emissions) == [[]] * shape[0]
    assert layer.marginals(emissions).shape == shape


@pytest.mark.parametrize("batch_first", [False, True])
def test_any_memory_layout(batch_first):
    layer = random_layer(batch_first=batch_first)
    base, tags, mask = torch.randn(10, 6, 8), TAGS.T.contiguous().T.int(), HOLES.T.contiguous().T.long()
    views = (
        base[::2, :, ::2].permute(2, 1, 0),
        base[:5, :1, 0].T.expand(4, 6, 5),
        torch.randn(6, 4, 5).swapaxes(0, 1),
    )
    for view in views:
        odd, tidy = view.detach().requires_grad_(), view.contiguous().requires_grad_()
        assert_close(with_gradients(layer, odd, tags, mask), with_gradients(layer, tidy, TAGS, HOLES))
        assert layer.decode(odd, mask) == layer.decode(tidy, HOLES)
        assert_close(layer.marginals(odd, mask).sum(dim=2), HOLES.float())


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_summed_in_full(dtype):
    layer, emissions = random_layer().to(dtype), random_emissions(dtype=dtype)
    wide = copy.deepcopy(layer).double()
    value, *gradients = with_gradients(layer, emissions, TAGS, HOLES)
    exact, *exact_gradients = with_gradients(wide, emissions.detach().double().requires_grad_(), TAGS, HOLES)
    assert_close(value, exact.float())
    assert_close(gradients, [gradient.to(dtype) for gradient in exact_gradients])
    assert layer.decode(emissions, HOLES) == wide.decode(emissions.double(), HOLES)


def test_autocast():
    layer, linear, inputs = random_layer(), torch.nn.Linear(3, 5), torch.randn(4, 6, 3)
    with torch.autocast("cpu", torch.bfloat16):
        emissions = linear(inputs)
        value = layer(emissions, TAGS, HOLES)
        value.backward()
    exact, by_emission, *_, by_step = with_gradients(layer, emissions.float(), TAGS, HOLES)
    assert emissions.dtype == torch.bfloat16
    assert_close((value, layer.transitions.grad), (exact, by_step))
    assert_close(linear.bias.grad, by_emission.sum(dim=(0, 1)), rtol=0.02, atol=0.02)


@pytest.mark.parametrize("length", [2048, 6000])
def test_long_sequences_in_single_precision(length):
    layer, emissions = random_layer(), 5 * random_emissions(1, length, 5, dtype=torch.float32)
    tags = layer.decode(emissions)
    value, by_emission, *_ = with_gradients(layer, emissions, torch.tensor(tags))
    start, end, steps = (parameter.detach().double().numpy() for parameter in layer.parameters())
    states = emissions[0].detach().double().numpy()
    states[[0, -1]] += start, end
    answer, score = by_forward_backward(states, steps), score_paths(tags[0], states, steps)
    assert score == pytest.approx(answer.best_score, abs=1e-2)
    assert value.item() == pytest.approx(score - answer.log_z, abs=1e-3)
    np.testing.assert_allclose(by_emission[0], np.eye(5)[tags[0]] - answer.tokens, atol=1e-5)


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.crf = torch.nn.Linear(3, 5), random_layer(labels=NAMES, constraints="bio")

    def forward(self, inputs, tags, mask):
        emissions = self.linear(inputs)
        each = self.crf(emissions, tags, mask, "none")
        return (each * each).sum() - self.crf(emissions, tags, mask, "token_mean")

    def predict(self, inputs, mask):
        return self.crf.decode(self.linear(inputs), mask)


def test_torch_compile_keeps_the_loss_in_one_graph():
    network = Network()
    compiled = torch.compile(network, fullgraph=True, dynamic=True, backend="aot_eager")
    for rows, places in (4, 6), (2, 5):
        inputs = random_emissions(rows, places, 3, dtype=torch.float32)
        batch = inputs, TAGS[:rows, :places].contiguous(), HOLES[:rows, :places].contiguous()
        assert_close(with_gradients(compiled, *batch), with_gradients(network, *batch))
    predict = torch.compile(network.predict, backend="aot_eager")
    assert predict(inputs, batch[2]) == network.predict(inputs, batch[2])


@pytest.mark.parametrize(("batch_first", "summed"), [(True, False), (False, True)])
def test_the_operator_declares_the_shapes_and_strides_that_it_gives(batch_first, summed):
    layer = bio_layer()
    emissions = torch.randn(6, 4, 5).double().swapaxes(0, 1).requires_grad_()
    parameters = layer.transitions, layer.start_transitions, layer.end_transitions, layer._transition_mask
    arguments = (
        emissions,
        *parameters,
        partial_labels() | True,
        HOLES,
        -100,
        batch_first,
        summed,
        layer._names,
    )
    checks = "test_schema", "test_faketensor", "test_autograd_registration"
    results = torch.library.opcheck(torch.ops.skcrf.log_likelihood, arguments, test_utils=checks)
    assert set(results.values()) == {"SUCCESS"}


def test_a_second_derivative_is_refused():
    layer, emissions = bio_layer(), random_emissions()
    for source in emissions, layer.transitions:
        [gradient] = torch.autograd.grad(layer(emissions, TAGS, HOLES), source, create_graph=True)
        with pytest.raises(NotImplementedError, match="no second derivative"):
            (gradient.square().sum() + source.sum()).backward()


@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
def test_overflow_gives_nan_in_training_and_an_error_in_prediction(bad):
    layer, emissions = bio_layer(), random_emissions()
    emissions.data[1, 5, 3] = bad
    assert layer(emissions, TAGS, HOLES, "none").isnan().tolist() == [False, True, False, False]
    assert all(result.isnan().any() for result in with_gradients(layer, emissions, TAGS, HOLES))
    with pytest.raises(InputError, match="sequence 1, token 5"):
        layer.decode(emissions, HOLES)
    layer.transitions.data[0, 1] = bad
    assert all(result.isnan().any() for result in with_gradients(layer, random_emissions(), TAGS, HOLES))
    with pytest.raises(InputError, match="parameters hold NaN"):
        layer.decode(random_emissions())


@pytest.mark.parametrize("low", [-torch.inf, torch.finfo(torch.float32).min, -1e4])
def test_low_scores_shut_a_tag_or_a_move_out(low):
    layer, emissions = random_layer(3), random_emissions(2, 4, 3, dtype=torch.float32)
    emissions.data[:, :, 2] = layer.transitions.data[0, 0] = low
    smaller = random_layer(2, constraints=[(0, 0)])
    kept = {name: value[(slice(2),) * value.dim()] for name, value in layer.state_dict().items()}
    smaller.load_state_dict(kept)
    tags = torch.tensor([[0, 1, 1, 0], [1, 0, 1, 1]])
    assert_close(layer(emissions, tags), smaller(emissions[..., :2], tags))
    assert all(result.isfinite().all() for result in with_gradients(layer, emissions, tags))
    assert layer.decode(emissions) == smaller.decode(emissions[..., :2])


@pytest.mark.parametrize(
    "labels", [NAMES, dict(enumerate(NAMES)), {str(i): NAMES[i] for i in (3, 1, 0, 4, 2)}]
)
def test_labels_are_a_list_or_id2label(labels):
    emissions = torch.tensor([[[0, 3, 0, 0, 0.0]], [[0, 0, 2, 0, 3]]])
    assert CRF(5).decode(emissions) == [[1, 4]]
    assert CRF(5, labels=labels, constraints="bio").decode(emissions) == [[1, 2]]


def test_constraints_survive_copies_and_building_without_values():
    layer, emissions, file = bio_layer(), 5 * random_emissions(), io.BytesIO()
    with torch.device("meta"):
        hollow = CRF(5, True, labels=NAMES, constraints="bio")
    hollow.to_empty(device="cpu").double().load_state_dict(layer.state_dict())
    torch.save(layer, file)
    file.seek(0)
    for other in hollow, copy.deepcopy(layer), torch.load(file, weights_only=False):
        assert_close(other.marginals(emissions), layer.marginals(emissions))


@pytest.mark.skipif(np.__version__ < "2", reason="the pickles hold arrays of NumPy 2")
@pytest.mark.parametrize("folder", ["pickles", "pickles-f6ec523"])
def test_a_pickle_of_an_earlier_version_opens(folder):
    layer = pickle.loads(
        (Path(__file__).parents[1] / "fixtures/extras" / folder / "torch.CRF.pickle").read_bytes()
    )
    emissions = torch.tensor([[[0, 3, 0, 0, 0.0], [0, 0, 2, 0, 3]]])
    assert [span[:3] for span in layer.spans(emissions)[0]] == [(0, 2, "PER")]
    assert layer(emissions, torch.tensor([[1, 2]])).item() == pytest.approx(
        layer.nbest(emissions)[0][0][1], abs=1e-5
    )


def changed(tensor, place, value):
    tensor = tensor.clone()
    tensor[place] = value
    return tensor


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda crf, e: crf(e, changed(TAGS, (1, 5), 5), HOLES), "sequence 1, token 5 is 5"),
        (lambda crf, e: crf(e, changed(TAGS, (1, 5), -1), HOLES), "sequence 1, token 5 is -1"),
        (
            lambda crf, e: crf(e, changed(TAGS, (0, 3), 4), HOLES),
            "The tags break the constraints at sequence 0, token 3: 'I-LOC' may not follow 'B-PER'",
        ),
        (
            lambda crf, e: crf(e, changed(partial_labels(), (3, 2), torch.arange(5) == 2), HOLES),
            "sequence 3, token 2: 'I-PER' may not start",
        ),
        (
            lambda crf, e: crf(e, changed(partial_labels(), (0, 3), False), HOLES),
            "no tag at sequence 0, token 3",
        ),
        (lambda crf, e: crf(e, TAGS.float(), HOLES), "tags must be integers"),
        (lambda crf, e: crf(e, TAGS.tolist(), HOLES), "tags must be a tensor"),
        (lambda crf, e: crf(e, e.softmax(2)), "Partial labels must be booleans"),
        (lambda crf, e: crf(e, TAGS, HOLES.float().log()), "mask must hold 0 and 1, but is -inf"),
        (lambda crf, e: crf.decode(e, allowed=HOLES), "allowed must be booleans in the shape"),
        (lambda crf, e: crf.decode(e, allowed=changed(e == e, (1, 2), False)), "no path through sequence 1"),
        (lambda crf, e: crf.nbest(e, n=0), "n must be"),
        (lambda crf, e: CRF(5).spans(e), "needs the tags' names"),
        (lambda crf, e: CRF(5, constraints="bio"), "needs the tags' names"),
        (lambda crf, e: CRF(4, labels=NAMES), "4 different names"),
        (lambda crf, e: CRF(2, labels={"O": 0, "B": 1}), "like id2label"),
        (lambda crf, e: CRF(2, labels="OB"), "a list of names"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(InputError, match=message):
        call(bio_layer(), random_emissions())
