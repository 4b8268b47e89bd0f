"""``skcrf train``."""

from argparse import ArgumentParser, Namespace

from ._data_file import open_data_file
from ._learning import (
    TrainingSet,
    add_learning_arguments,
    check_model_output,
    fit_and_save,
    make_estimator,
    read_corpus,
)
from ._span_file import Annotated
from ._text_learning import fit_and_save_extractor, make_extractor, read_training_texts

HELP = """\
FILE is a column file (CoNLL), CSV, CoNLL-U, JSON, word/TAG, or sentences beside
their tags, perhaps gzipped. By default the label is the last column, upos, or
one with a name like tags, and the templates suit the columns and the labels. It
says what it took. Templates call the input columns word, pos, col2 and so on.

FILE may also mark spans in raw text by their offsets: an export of doccano,
Prodigy or Label Studio, a folder of brat, PubTator, or inline XML. The model
then keeps its --tokenizer, and tags raw text.

examples:
  skcrf train train.conll -o ner.skcrf
  skcrf train en-train.conllu --label xpos --c1 0.1 --c2 0.1 -j 2 -o pos.skcrf
  skcrf train train.txt -t ner -t 'word[0].matches(\\d{4})' -o dates.skcrf
  skcrf train train.txt -T crfpp.template -l perceptron -o chunk.skcrf
  skcrf train annotations.jsonl -o names.skcrf
  skcrf train citations.xml --tokenizer whitespace -o citations.skcrf
  skcrf train train.conll --encoder distilbert/distilbert-base-cased -o ner.skcrf"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="MODEL", required=True, help="the model file to write")
    add_learning_arguments(parser)


def run(options: Namespace) -> None:
    check_model_output(options)
    estimator = make_estimator(options)
    data = read_training_file(options, estimator)
    if isinstance(data, Annotated):
        fit_and_save_extractor(make_extractor(data, options), data, options)
    else:
        fit_and_save(estimator, data, options)


def read_training_file(options: Namespace, estimator: object) -> TrainingSet | Annotated:
    with open_data_file(options.file, options) as source:
        if source.span_format:
            return read_training_texts(source, options)
        return read_corpus(source, options, estimator)
