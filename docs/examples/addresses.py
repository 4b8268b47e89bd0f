"""An address parser. The addresses are made up at random, and parsed ones are checked by their confidence."""

import random
import re

from sklearn.pipeline import make_pipeline

from skcrf import CRF, Tagger, TemplateVectorizer, metrics

STREETS = [
    "Oak",
    "Mill",
    "Station",
    "Church",
    "High",
    "Old Forge",
    "St Mary's",
    "Park",
    "North Quay",
    "Lincoln",
]
STREET_TYPES = ["Street", "St", "Road", "Rd", "Avenue", "Ave", "Lane", "Way", "Close"]
TOWNS = [
    "Leeds",
    "St Albans",
    "Bath",
    "Milton Keynes",
    "Lincoln",
    "Stoke on Trent",
    "York",
    "Church Stretton",
]


def tokenise(text):
    return re.findall(r"[\w']+|[^\w\s]", text)


def random_address(rng):
    """Tokens and their BIO tags, with parts and commas left out as people leave them out."""
    letters = "".join(rng.choices("ABDEHLNPRSTW", k=4))
    parts = [
        ("UNIT", f"{rng.choice(['Flat', 'Unit', 'Apt'])} {rng.randint(1, 40)}", 0.3),
        ("NUMBER", f"{rng.randint(1, 300)}{rng.choice(['', '', 'a', 'b'])}", 0.9),
        ("STREET", f"{rng.choice(STREETS)} {rng.choice(STREET_TYPES)}", 1),
        ("TOWN", rng.choice(TOWNS), 0.9),
        ("POSTCODE", f"{letters[:2]}{rng.randint(1, 20)} {rng.randint(1, 9)}{letters[2:]}", 0.7),
    ]
    case = rng.choice([str, str, str.lower, str.upper])
    tokens, tags = [], []
    for field, text, chance in parts:
        if rng.random() < chance:
            if tokens and rng.random() < 0.4:
                tokens.append(",")
                tags.append("O")
            words = tokenise(case(text))
            tokens += words
            tags += [f"B-{field}"] + [f"I-{field}"] * (len(words) - 1)
    return tokens, tags


def main():
    rng = random.Random(0)
    X, y = zip(*(random_address(rng) for _ in range(1200)), strict=True)
    features = TemplateVectorizer(
        ["bias", "word[-1..1].lower", "word[-1..1].lower.shape", "word[-2..2].lower.lexicon(street_types)"],
        lexicons={"street_types": [word.lower() for word in STREET_TYPES]},
    )
    model = make_pipeline(features, CRF(constraints="bio")).fit(X[:1000], y[:1000])
    print(f"Span F1 on held-out addresses: {metrics.span_f1_score(y[1000:], model.predict(X[1000:])):.3f}")

    for text in (
        "Flat 3, 12b Willow Rd, Ely PE27 5AB",
        "7 church lane church stretton",
        "The Old Rectory Hull",
    ):
        tokens = tokenise(text)
        print(f"\n{text}")
        for span in Tagger(model).predict_spans([tokens])[0]:
            doubt = "" if span.probability > 0.9 else "  <- check"
            print(f"  {span.type:9}{' '.join(tokens[span.start : span.end]):22}{span.probability:.2f}{doubt}")


if __name__ == "__main__":
    main()
