import json

import pytest

from tests.support.stack import run_lahar


@pytest.fixture
def command(tmp_path):
    """The real `lahar simulate`."""
    return lambda *arguments, **options: run_lahar(tmp_path, "simulate", *arguments, **options)


@pytest.fixture
def result_of(command):
    return lambda *arguments: json.loads(command(*arguments, "-o", "json").stdout)


@pytest.fixture
def saved(tmp_path):
    def save(name, text):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save
