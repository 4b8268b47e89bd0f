"""The CRF's objective and its minimum from a list of all paths, with nothing of skcrf in it.

Sequences have one length, and labels are 0, 1 and 2. Weights are laid out as `weights_of` gives them.
"""

import itertools

import numpy as np
from scipy.special import logsumexp, softmax

N_LABELS = 3


def sticky_sequences(random, n_sequences, length=4, width=3):
    """Noisy values about a mean for each label, of shape (n_sequences, length, width), and the labels."""
    y = random.integers(N_LABELS, size=(n_sequences, length))
    for t in range(1, length):
        y[:, t] = np.where(random.random(n_sequences) < 0.6, y[:, t - 1], y[:, t])
    return 1.2 * random.normal(size=(N_LABELS, width))[y] + random.normal(size=(*y.shape, width)), y


def weights_of(model, names):
    known = model.state_features_
    state = [known.get((name, label), 0) for name in names for label in range(N_LABELS)]
    return np.concatenate([state, model.transitions_.ravel(), model.start_, model.end_])


class ListedPaths:
    """`y` may hold None for an unknown label."""

    def __init__(self, values, y, sample_weight=None, forbidden=(), class_weight=None):
        n_sequences, length, _ = values.shape
        paths = itertools.product(range(N_LABELS), repeat=length)
        self.paths = np.array([p for p in paths if not set(itertools.pairwise(p)) & set(forbidden)])
        marks = np.eye(N_LABELS)[self.paths]
        state = np.einsum("ntd,ptk->npdk", values.astype(float), marks).reshape(n_sequences, len(marks), -1)
        steps = np.einsum("pti,ptj->pij", marks[:, :-1], marks[:, 1:]).reshape(len(marks), -1)
        moves = np.hstack([steps, marks[:, 0], marks[:, -1]])
        self.features = np.dstack([state, np.broadcast_to(moves, (n_sequences, *moves.shape))])
        truth = np.array([[-1 if label is None else label for label in labels] for labels in y])[:, None]
        wrong = (self.paths != truth) & (truth >= 0)
        self.n_wrong = wrong.sum(axis=2)
        importance = np.array([(class_weight or {}).get(label, 1) for label in range(N_LABELS)])
        self.costs = (wrong * np.log(importance)[truth]).sum(axis=2)
        self.sample_weight = np.ones(n_sequences) if sample_weight is None else sample_weight

    def objective(self, weights, c1, c2):
        scores = self.features @ weights
        losses = logsumexp(scores + self.costs, 1) - logsumexp(np.where(self.n_wrong, -np.inf, scores), 1)
        return self.sample_weight @ losses + c1 * np.abs(weights).sum() + c2 * weights @ weights

    def minimum(self, c1, c2, exists=None):
        """By Newton's method, with |w| rounded off less and less. All labels must be known."""
        exists = np.ones(self.features.shape[2], dtype=bool) if exists is None else exists
        leads = (self.features - self.features[self.n_wrong == 0][:, None])[..., exists]
        w = np.zeros(exists.sum())

        def rounded(w, width):
            loss = self.sample_weight @ logsumexp(leads @ w + self.costs, 1)
            return loss + c1 * np.hypot(w, width).sum() + c2 * w @ w

        for width in np.logspace(0, -5, 6) if c1 else [1]:
            for _ in range(100):
                shares, size = softmax(leads @ w + self.costs, 1), np.hypot(w, width)
                means = np.einsum("np,npf->nf", shares, leads)
                gradient = self.sample_weight @ means + c1 * w / size + 2 * c2 * w
                rows = (leads - means[:, None]) * np.sqrt(shares * self.sample_weight[:, None])[..., None]
                rows = rows.reshape(-1, len(w))
                hessian = rows.T @ rows + np.diag(c1 * width**2 / size**3 + 2 * c2)
                move, before = (
                    -np.linalg.solve(hessian * (1 + 1e-14 * np.eye(len(w))), gradient),
                    rounded(w, width),
                )
                if -gradient @ move < 1e-8:
                    break
                w = next((w + move / 2**k for k in range(50) if rounded(w + move / 2**k, width) < before), w)
        weights = np.zeros(len(exists))
        weights[exists] = w
        return self.objective(weights, c1, c2)
