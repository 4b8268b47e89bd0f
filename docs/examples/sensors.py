"""Activities from simulated sensor readings: each reading is noisy, but an activity lasts a while."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from skcrf import CRF

ACTIVITIES = np.array(["resting", "walking", "cycling"])
# Movement, tilt and pulse during each activity, in standard deviations of the noise.
TYPICAL = np.array([[-1.0, 0.0, -1.0], [1.0, 0.0, 0.0], [0.0, 1.0, 1.0]])


def recording(rng):
    """An array with a row per second, and the activity at each. The column of ones is the intercept."""
    bouts = rng.integers(len(ACTIVITIES), size=8)
    states = np.repeat(bouts, rng.integers(10, 60, size=len(bouts)))
    readings = TYPICAL[states] + rng.normal(size=(len(states), 3))
    return np.column_stack([readings, np.ones(len(states))]), ACTIVITIES[states]


def main():
    rng = np.random.default_rng(0)
    X, y = zip(*(recording(rng) for _ in range(60)), strict=True)
    alone = LogisticRegression().fit(np.vstack(X[:40]), np.concatenate(y[:40]))
    crf = CRF().fit(X[:40], y[:40])
    print(f"Each reading alone: {alone.score(np.vstack(X[40:]), np.concatenate(y[40:])):.1%} right")
    print(f"As a sequence:      {crf.score(X[40:], y[40:]):.1%} right")
    seconds = crf.predict_proba(X[40:41])[0].sum(axis=0)
    for activity, expected in zip(crf.classes_, seconds, strict=True):
        print(f"{activity}: {expected:.0f} s expected, {np.sum(y[40] == activity)} s in truth")


if __name__ == "__main__":
    main()
