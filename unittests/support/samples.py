"""The synthetic tool outputs in data/tool-output, with their right answers."""

import json

import pytest

from unittests.support import DATA


def samples(tool, pattern="*"):
    files = sorted((DATA / "tool-output" / tool).glob(f"{pattern}.txt"))
    assert files
    return [
        pytest.param(
            file.read_text(),
            json.loads(file.with_suffix(".expected.json").read_text()),
            id=file.stem,
        )
        for file in files
    ]


def sample(tool, name):
    return (DATA / "tool-output" / tool / f"{name}.txt").read_text()
