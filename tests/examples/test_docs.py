import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("page", ["writing-an-agent.md", "hosts/flask.md"])
def test_the_code_on_a_page_is_that_of_the_examples(page):
    text = (ROOT / "docs" / page).read_text()
    shown = re.findall(r"\]\((?:\.\./)+(\S+)\):\n\n```(?:python|toml)\n(.*?)```", text, re.S)
    assert len(shown) == len(re.findall("```(python|toml)", text)) > 0
    for path, code in shown:
        assert code == (ROOT / path).read_text(), f"Copy {path} into {page}."


def test_the_example_agent_is_under_50_lines():
    assert (ROOT / "examples/folder_agent/pushsync_folder.py").read_text().count("\n") < 50
