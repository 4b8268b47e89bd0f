"""A spaCy component that runs a saved SpanExtractor."""

import tempfile
from pathlib import Path

import spacy

import skcrf
from skcrf.datasets import read_spans, sample_annotations


@spacy.Language.factory("skcrf")
def make_component(nlp, name, path: str):
    extractor = skcrf.load(path)

    def set_entities(doc):
        found = extractor.predict([doc.text])[0]
        spans = [doc.char_span(span.start, span.end, span.type, alignment_mode="expand") for span in found]
        doc.spans["skcrf"] = spans
        doc.ents = spacy.util.filter_spans(spans)
        return doc

    return set_entities


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "names.skcrf"))
        skcrf.save(skcrf.SpanExtractor().fit(*read_spans(sample_annotations())), path)
        nlp = spacy.blank("en")
        nlp.add_pipe("skcrf", config={"path": path})
    print([(entity.text, entity.label_) for entity in nlp("Ana flew to Lima.").ents])
