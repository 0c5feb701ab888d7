"""The manual's examples, run page by page in an empty folder.

A Python or TOML block whose first line is a comment naming a file is saved as that file instead.
In a console block, each `$ hwabs` line must succeed, or exit 1 if it ends in `# fails`, and the
lines under it must appear in its output, where `...` stands for anything.
"""

import doctest
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from sybil import Sybil
from sybil.parsers.markdown import CodeBlockParser, SkipParser

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("backends/*/*.md"))]


def save_file(example):
    named = re.match(r"# ([\w-]+\.(py|toml))\n", example.parsed)
    if named:
        Path(named[1]).write_text(example.parsed, encoding="utf-8")
    return named


def run_python(example):
    if not save_file(example):
        source = "\n" * example.line + example.parsed
        example.namespace.setdefault("__name__", "__page__")
        exec(compile(source, example.path, "exec"), example.namespace)


def run_toml(example):
    save_file(example)


def run_pycon(example):
    test = doctest.DocTestParser().get_doctest(example.parsed, {}, "", example.path, example.line)
    test.globs, report = example.namespace, []
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    runner.run(test, out=report.append, clear_globs=False)
    return "".join(report)


def run_console(example):
    for entry in re.split(r"(?m)^\$ ", example.parsed.replace("\\\n", " "))[1:]:
        line, *shown = entry.splitlines()
        if not line.startswith("hwabs "):
            continue
        command = [sys.executable, "-m", *shlex.split(line, comments=True)]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=900)
        output = " ".join((done.stdout + done.stderr).split())
        assert done.returncode == line.endswith("# fails"), f"{line}\n{output}"
        for expected in shown:
            pattern = ".*".join(map(re.escape, " ".join(expected.split()).split("...")))
            assert re.search(pattern, output), f"{line}\ndid not print\n{expected}\nbut\n{output}"


RUNNERS = {"python": run_python, "toml": run_toml, "pycon": run_pycon, "console": run_console}
MANUAL = Sybil([SkipParser(), *(CodeBlockParser(name, run) for name, run in RUNNERS.items())])


def page_id(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", PAGES, ids=page_id)
def test_examples(page, fresh_registry):
    for example in MANUAL.parse(page).examples():
        example.evaluate()


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=page_id)
def test_links(page):
    for file, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / file if file else page
        assert linked.exists(), file
        if heading:
            titles = re.findall(r"(?m)^#+ (.*)", linked.read_text("utf-8"))
            assert heading in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
