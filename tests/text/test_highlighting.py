import random
import re
import sys
from html.parser import HTMLParser

from skcrf import TextSpan, highlight, metrics

HOSTILE = "<script>$x$ &amp; \x1b[2J\u202e</code>"


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def test_users_text_and_types_stay_text():
    shown = highlight([HOSTILE], [[(0, 8, '"><b>\x1b')]])
    page = Page(shown._repr_html_())
    assert page.tags == ["div", "code", "mark", "small", "bdi"]
    assert page.text == '<script> "><b>\\x1b$x$ &amp; \\x1b[2J\\u202e</code>'
    assert re.sub("\x1b\\[\\d+m", "", shown.to_text(color=True)) == shown.to_text()
    assert shown.to_text().isprintable()


def test_a_span_that_another_hides_is_listed_below():
    spans = [TextSpan(0, 13, "ORG", 0.2), TextSpan(0, 8, "LOC", 0.7), TextSpan(4, 13, "ORG", 0.1)]
    assert highlight(["New York Post\nsays"], [spans]).to_text().split("\n") == [
        "[[New York LOC 0.70] Post ORG 0.20]",
        "says",
        "    also at 4:13 [York Post ORG 0.10]",
    ]


def test_every_span_is_shown_once_in_its_place():
    rng, text = random.Random(0), "abcdefghij"
    for _ in range(300):
        spans = [TextSpan(*sorted(rng.choices(range(11), k=2)), name, rng.random()) for name in "ABCDEF"]
        line, *others = highlight([text], [spans]).to_text().split("\n")
        shown = [(int(a), int(b), name) for a, b, name in re.findall(r"(\d+):(\d+) \S+ (.)", "".join(others))]
        letters, starts = "", []
        for part in re.findall(r"\[| . [\d.]+\]|.", line):
            if part == "[":
                starts.append(len(letters))
            elif part.endswith("]"):
                shown.append((starts.pop(), len(letters), part[1]))
            else:
                letters += part
        assert (letters, sorted(shown)) == (text, sorted(span[:3] for span in spans))


def test_a_comparison_names_each_mistake():
    true = [(0, 1, "A"), (2, 3, "A"), (4, 5, "A"), (8, 10, "A")]
    found = [TextSpan(0, 1, "A", 0.5), (4, 5, "B"), (6, 7, "A"), (8, 9, "A")]
    assert highlight(["a b c d ef"], [found], true_spans=[true]).to_text() == (
        "[a A 0.50] [b A (missed)] [[c B (mistyped)] A (true)] [d A (spurious)] [[e A (miscut)]f A (true)]"
    )


def test_the_page_of_mistakes_keeps_text_as_text():
    found = [[TextSpan(0, 8, "<i>", 0.6)], [TextSpan(50, 53, "A", 0.9)]]
    errors = metrics.offset_errors([HOSTILE, "." * 50 + "Ana\ud800"], [[(0, 8, "<b>")], []], found)
    source = metrics.offset_errors_html(errors, title="</title><u>{x}")
    page = Page(source.encode().decode())
    assert not {"script", "i", "b", "u"} & set(page.tags)
    assert "</title><u>{x}" in page.text
    assert page.text.index(".Ana A 0.90 (spurious)") < page.text.index(
        "<script> <i> 0.60 (mistyped) <b> (true)$x$"
    )
    assert "0 mistakes" in metrics.offset_errors_html([])


def test_print_uses_colour_only_in_a_terminal_that_wants_it(monkeypatch):
    shown = highlight(["Ana"], [[(0, 3, "PER")]])
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: False)
    assert str(shown) == "[Ana PER]"
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert str(shown) == shown.to_text(color=True) != "[Ana PER]"
    monkeypatch.setenv("NO_COLOR", "1")
    assert str(shown) == "[Ana PER]"


def test_a_notebook_shows_the_first_texts_and_counts_the_rest():
    shown = highlight(["a"] * 25, [[]] * 25)
    assert [Page(source).tags.count("div") for source in (shown._repr_html_(), shown.to_html())] == [20, 25]
    assert "5 more" in repr(shown)
