"""The descriptions of the parameters and results that many measures share."""

TOKENS = """
y_true, y_pred : list of sequences of labels
    The right and the predicted label of each token.
average : {"micro", "macro", "weighted", None}
    Pool the counts of all labels, take the mean over labels, weight that mean by each label's support,
    or give one score for each label.
labels : list, optional
    The labels to count, in order. By default all that occur in `y_true` or `y_pred`, sorted.
sample_weight : array-like of shape (n_sequences,), optional
    How much each sequence counts.
digits : int, default=4
    Decimal places in the text.
output_dict : bool, default=False
    Return a dict instead of text."""
SPANS = f"""{TOKENS}
y : list of sequences of str
    The tag of each token.
labels : list of str, optional
    The span types to count, such as ``["PER", "LOC"]``, in order. By default all that occur, sorted.
scheme : {{"bio", "iob2", "iob1", "ioe2", "bioes", "iobes", "bilou", "bmes", "io"}}, optional
    Count only spans that are well formed in this scheme. By default conlleval's rules hold: tags of any
    scheme are read, and a stray ``I-`` tag starts a span. Bare labels such as ``PER`` need "io", in which
    a run of one label is a span."""
OFFSETS = f"""{SPANS}
y_true, y_pred : list of lists of (start, end, type)
    The right and the predicted spans of each text. They may overlap, and a repeated one counts once.
match : {{"exact", "overlap", "cover"}}, default="exact"
    When a span counts: if the other side has one with its offsets and type; if it shares a character with one
    of its type there; or if all of its characters lie in spans there, of any types."""

SCORE = """float or ndarray of shape (n_labels,)
    An array if `average` is None. A score with nothing to divide by is 0."""
REPORT = """str or dict
    A row for each label, then ``"micro avg"``, ``"macro avg"`` and ``"weighted avg"``. In the dict, each
    row maps ``"precision"``, ``"recall"``, ``"f1-score"`` and ``"support"`` to a number."""
