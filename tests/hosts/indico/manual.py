"""The commands in the manual, as they are printed there."""

import re
import shlex
from pathlib import Path

DOCS = Path(__file__).parents[3] / "docs"


def printed(page, heading):
    """The lines that a section sets apart as code."""
    text = (DOCS / page).read_text()
    [section] = re.findall(rf"^## {heading}\n(.*?)(?=^## |\Z)", text, re.MULTILINE | re.DOTALL)
    lines = re.findall(r"^ {4,}(\S.*)", section, re.MULTILINE)
    assert lines, heading
    return lines


def arguments_of(line):
    program, *arguments = shlex.split(line)
    assert program == "indico", line
    return arguments


def settings_of(line):
    settings = {}
    exec(line, {}, settings)
    return settings
