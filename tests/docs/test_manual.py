"""The manual's examples, command lines and links match the product."""

import re
import shlex

import click
import pytest
import yaml
from click.testing import CliRunner
from markdown_it import MarkdownIt

from burnwarden.cli.main import main
from tests.deploy.chart import CHART, filter_by_kind, render_chart
from tests.support.alertmanager import run_amtool
from tests.support.programs import ROOT
from tests.support.prometheus import run_promtool

PAGES = {
    path.relative_to(ROOT).as_posix(): MarkdownIt().enable("table").parse(path.read_text())
    for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("benchmarks/*.md")])
}
EXAMPLES = [
    pytest.param(page, title[1], token.content, id=f"{page}:{token.map[0] + 1}")
    for page, tokens in PAGES.items()
    for token in tokens
    if token.type == "fence" and (title := re.search(r'title="(.+?)"', token.info))
]
DIRECTORIES = ("runbooks", "slos", "drills")


def list_inline_tokens(page):
    return [child for token in PAGES[page] for child in token.children or ()]


# Examples


def test_every_kind_of_example_is_found():
    kinds = {example.values[1].partition("/")[0] for example in EXAMPLES}
    assert kinds >= {"burnwarden.yaml", "alertmanager.yml", "values.yaml", *DIRECTORIES}


@pytest.mark.parametrize(("page", "title", "text"), EXAMPLES)
def test_an_example_loads(page, title, text, tmp_path):
    if title == "kube-prometheus-stack.yaml":
        title, text = "alertmanager.yml", yaml.safe_dump(yaml.safe_load(text)["alertmanager"]["config"])
    if title == "alertmanager.yml":
        (tmp_path / title).write_text(text)
        run_amtool("check-config", tmp_path / title)
    elif title == "prometheus.yml":
        (tmp_path / title).write_text(text)
        run_promtool("check", "config", "--syntax-only", tmp_path / title)
    elif title == "values.yaml":
        maps = filter_by_kind(render_chart(**yaml.safe_load(text)), "ConfigMap")
        [config] = [item["data"]["burnwarden.yaml"] for item in maps if "burnwarden.yaml" in item["data"]]
        check_config(config, page, tmp_path)
    elif title == "burnwarden.yaml":
        check_config(text, page, tmp_path)
    else:
        directory = title.partition("/")[0]
        assert directory in DIRECTORIES, f"no test reads an example named {title}"
        check_config(f"{directory}: {{dir: {directory}}}", page, tmp_path)


def check_config(config, page, directory):
    """Run `burnwarden check` with the page's runbooks, SLOs and drills, and placeholder secret files."""
    for name in DIRECTORIES:
        (directory / name).mkdir()
    for example in EXAMPLES:
        its_page, title, text = example.values
        if its_page == page and title.partition("/")[0] in DIRECTORIES:
            (directory / title).write_text(text)
    (directory / "burnwarden.yaml").write_text(_replace_file_paths(config, directory))
    result = CliRunner().invoke(main, ["check", "--config", str(directory / "burnwarden.yaml")])
    assert result.exit_code == 0, result.output or repr(result.exception)


def _replace_file_paths(config, directory):
    """Replace paths textually, so that the real loader parses the example's YAML."""

    def replace_secret_path(match):
        file = directory / f"secret-{match.start()}"
        placeholders = {"database_url": "postgresql://user@db.example/db", "url": "https://hooks.example/a"}
        file.write_text(placeholders.get(match[1], f"{match.start():032}"))
        return f"{match[1]}_file: {file}"

    config = re.sub(r"\b(\w+)_file: +[^\s,}]+", replace_secret_path, config)
    return re.sub(rf"\bdir: +\S*\b({'|'.join(DIRECTORIES)})\b/?", r"dir: \1", config)


# Command lines


def extract_command_lines(text):
    """Return the arguments of each `burnwarden` invocation in shell text."""
    start = r"(?:^|\$ |\$\(|[|;&] | -- |bin/|\b(?:if|then|until) !? ?|^(?:[A-Z_]+=\S+ +)+)"
    matches = re.findall(rf"{start}burnwarden +([^\n]*)", text.replace("\\\n", " "), re.MULTILINE)
    return [re.split(r" [|>&#;<]| 2>|;|\)|  ", line)[0] for line in matches]


def find_usage_error(line):
    """Return the usage error of `line`, or None. Placeholders such as NAME are accepted as values."""
    context = click.Context(main)
    words = iter(shlex.split(re.sub(r"[][]", "", line)))
    for word in words:
        command = context.command
        if re.match(r"--?[a-z]", word):
            name = word.partition("=")[0]
            options = {item: p for p in command.get_params(context) for item in (*p.opts, *p.secondary_opts)}
            if name not in options:
                return f"`{command.name}` has no option {name}"
            if not options[name].is_flag and name == word:
                next(words, None)
        elif isinstance(command, click.Group):
            if not re.fullmatch(r"[a-z][-a-z|]*", word):
                return None
            matches = [command.get_command(context, name) for name in word.split("|")]
            if not all(matches):
                return f"`{command.name}` has no command {word}"
            context = click.Context(matches[0], parent=context)
    return None


def test_the_check_of_command_lines_can_fail():
    text = "kubectl exec deploy/burnwarden -- burnwarden node relase x\nburnwarden pause --why 'a b' | cat"
    faults = [find_usage_error(line) for line in extract_command_lines(text)]
    assert faults == ["`node` has no command relase", "`pause` has no option --why"]


def list_code_snippets(page):
    shell = [
        t.content for t in PAGES[page] if t.type == "fence" and t.info in ("sh", "bash", "shell", "console")
    ]
    return shell + [token.content for token in list_inline_tokens(page) if token.type == "code_inline"]


@pytest.mark.parametrize("page", PAGES)
def test_command_lines_exist(page):
    lines = [line for text in list_code_snippets(page) for line in extract_command_lines(text)]
    assert {line: fault for line in lines if (fault := find_usage_error(line))} == {}
    targets = set(re.findall(r"^([a-z-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE))
    named = {
        name for text in list_code_snippets(page) for name in re.findall(r"(?m)^(?:\$ )?make ([a-z-]+)", text)
    }
    assert named <= targets


def test_the_charts_notes_name_real_commands():
    lines = extract_command_lines((CHART / "templates/NOTES.txt").read_text())
    assert len(lines) >= 3
    assert [fault for line in lines if (fault := find_usage_error(line))] == []


# Links


def list_anchors(page):
    tokens = PAGES[page]
    titles = [tokens[index + 1].content for index, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES)
def test_relative_links_resolve(page):
    broken = []
    for token in list_inline_tokens(page):
        link = token.attrs.get("href") or token.attrs.get("src") or ""
        if not link or re.match(r"[a-z]+:", link):
            continue
        path, _, anchor = link.partition("#")
        target = ((ROOT / page).parent / path).resolve() if path else ROOT / page
        name = target.relative_to(ROOT).as_posix()
        if not target.exists() or (anchor and name in PAGES and anchor not in list_anchors(name)):
            broken.append(link)
    assert broken == []


def test_pages_that_other_files_name_exist():
    directories = ("service", "runbooks", "slos", "drills", "deploy", "examples", "benchmarks", "scripts")
    files = [file for name in directories for file in (ROOT / name).rglob("*") if file.suffix != ".pyc"]
    text = "\n".join(file.read_text(errors="replace") for file in files if file.is_file())
    links = set(re.findall(r"(?<![\w/])(docs/[\w-]+\.md)(?:#([\w-]+))?", text))
    assert ("docs/data-model.md", "") in links
    assert {(page, anchor) for page, anchor in links if page not in PAGES} == set()
    assert {(page, anchor) for page, anchor in links if anchor and anchor not in list_anchors(page)} == set()


def test_the_readme_links_to_every_page():
    links = {token.attrs.get("href") for token in list_inline_tokens("README.md")}
    assert {page for page in PAGES if page.startswith("docs/")} - links == set()
