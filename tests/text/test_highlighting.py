import re
import sys
from html.parser import HTMLParser

from skcrf import TextSpan, highlight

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
        "[New York LOC 0.70] Post",
        "says",
        "    also at 0:13 [New York Post ORG 0.20]",
        "    also at 4:13 [York Post ORG 0.10]",
    ]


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
