"""Draw the pictures of docs/confidence.md into a folder, by default docs/images/."""

import sys
from pathlib import Path

from sklearn.pipeline import make_pipeline

from skcrf import CRF, TemplateVectorizer, plot
from skcrf.datasets import load_sample

IMAGES = Path(__file__).resolve().parents[1] / "images"


def main(folder=IMAGES):
    X, y = load_sample()
    model = make_pipeline(TemplateVectorizer("ner"), CRF(c2=0.1, constraints="bio")).fit(X[:200], y[:200])
    pictures = {
        "marginals": plot.marginals(model, ["Ana", "Ruiz", "left", "Orion", "Bank", "for", "Lima", "."]),
        "calibration": plot.calibration_curve(model, X[200:], y[200:], n_bins=5),
        "transitions": plot.transitions(model),
        "top_features": plot.top_features(model, ["B-LOC", "B-ORG", "B-PER"], n=4),
        "loss": plot.loss_curve(model),
    }
    for name, ax in pictures.items():
        ax.figure.savefig(Path(folder, f"{name}.png"), dpi=80)


if __name__ == "__main__":
    main(*sys.argv[1:])
