"""The code in the README and the manual gives the output that they show."""

import doctest
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SESSION = re.compile(r"^ *```(?:pycon|\{plot\})\n(.*?)^ *```", re.MULTILINE | re.DOTALL)


def examples_in(text):
    examples = []
    for block in SESSION.finditer(text):
        for example in doctest.DocTestParser().get_examples(block[1]):
            example.lineno += text.count("\n", 0, block.start(1))
            examples.append(example)
    return examples


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    text = page.read_text(encoding="utf-8")
    examples = examples_in(text)
    n_prompts = len(re.findall(r"^ *>>> *[^ #\n]", text, re.MULTILINE))
    assert len(examples) == n_prompts, "A prompt stands outside a pycon block."

    runner = doctest.DocTestRunner(
        verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    )
    report = []
    session = doctest.DocTest(examples, {"__name__": "__main__"}, page.name, str(page), 0, None)
    result = runner.run(session, out=report.append)
    plt.close("all")
    assert not result.failed, "".join(report)


def test_no_page_is_overwritten_by_one_of_sphinx():
    assert not {page.stem for page in PAGES} & {"search", "genindex", "py-modindex"}
