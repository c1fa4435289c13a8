"""Untrusted text is escaped in every markup format, and runbook formatting is preserved."""

import html
import re

from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from burnwarden.connectors.destinations.layout import build_full_blocks
from burnwarden.connectors.destinations.markup import render_adf, render_markdown, render_wiki
from burnwarden.connectors.destinations.truncation import (
    count_utf16_units,
    render_within_limit,
    to_single_line,
    truncate_text,
)
from burnwarden.domain.notifications.model import Section
from tests.connectors.notifications import HOT, build_notification

GITHUB = MarkdownIt("commonmark").enable(["table", "strikethrough"])
TEXT_FRAGMENTS = [
    *"\\`*_[]()<>&|~$#!-+=.:;{}^? a1é\n",
    "@team",
    "#12",
    "<b>",
    "&amp;",
    "h1. ",
    "http://a.example/b_c",
]
special_texts = (
    st.lists(st.sampled_from(TEXT_FRAGMENTS), min_size=1, max_size=12)
    .map("".join)
    .map(lambda s: to_single_line(s, 999))
)


def build_blocks(subject):
    return render_within_limit(subject, build_full_blocks, lambda _: True)


def build_quoted_blocks(text):
    """Return `text` as a paragraph block and as a list item block."""
    rendered_blocks = build_blocks(
        build_notification(note=text, facts=[], sections=[Section("H", [text])], runbook="")
    )
    return [rendered_blocks[0], rendered_blocks[-1]]


@given(special_texts.filter(bool))
@example("![x](https://example.com/x.png) <img src=x> `@team` 1. ~~no~~")
@example("!http://a.example/b_c")
@example("1.@team")
@example("---")
def test_github_markdown_escapes_untrusted_text_and_mentions(text):
    tokens = GITHUB.parse(render_markdown(build_quoted_blocks(text)))
    assert [token.tag for token in tokens if token.nesting == 1] == ["p", "ul", "li", "p"]
    for inline in (token for token in tokens if token.type == "inline"):
        assert "".join(child.content for child in inline.children) == text
        linked = False
        for child in inline.children:
            assert child.type in ("text", "code_inline") or child.markup == "autolink"
            linked = child.type == "link_open" or (linked and child.type != "link_close")
            assert child.type != "text" or linked or not re.search(r"@[a-z]|#\d", child.content)


@given(special_texts.filter(lambda text: text and "http" not in text))
@example("{code}[~admin] !x.png! *b* -s- (x) :D \\\\ ??c??")
@example("h1. big")
def test_jira_wiki_markup_escapes_untrusted_text(text):
    written = render_wiki(build_quoted_blocks(text)[:1])
    assert re.sub(r"\\(.)|&#\d+;", lambda sign: sign[1] or html.unescape(sign[0]), written) == text
    bare = re.sub(r"\\.|&#\d+;", "x", written)
    assert not re.search(r"[{}\[\]|*^~+!#\\]|\?\?|^h1\.|(?<!\w)[-_]|[-_](?!\w)", bare)


@given(st.text(st.characters(), max_size=40), st.integers(1, 30))
def test_truncation_respects_limit(text, limit):
    assert count_utf16_units(truncate_text(text, limit)) <= limit


def test_non_http_links_are_omitted():
    rendered_blocks = build_blocks(
        build_notification(runbook="[a](file:///etc/hosts)", runbook_url="javascript:alert(1)", facts=[])
    )
    assert {span.href for block in rendered_blocks for span in block.spans} == {"", HOT.link}


def test_a_runbook_keeps_its_steps_and_commands():
    rendered_blocks = build_blocks(HOT)
    command = "nvidia-smi -q -d TEMPERATURE | grep -E 'Current|Slowdown'"
    page = GITHUB.render(render_markdown(rendered_blocks))
    for part in (
        "<strong>inlet</strong>",
        '<ol start="3">',
        "<pre><code>nvidia-smi",
        "<strong>XID</strong>: 79",
    ):
        assert part in page
    assert f"** Above 35 °C: call facilities.\n* 2. On the node:\n\n{{noformat}}\n{command}\n" in render_wiki(
        rendered_blocks
    )
    steps, code, rest, _ = render_adf(rendered_blocks)["content"][-4:]
    assert [part["type"] for part in steps["content"][0]["content"]] == ["paragraph", "bulletList"]
    assert (code["content"][0]["text"], rest["attrs"]) == (command, {"order": 3})
