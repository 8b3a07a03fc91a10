import subprocess
import sys
from importlib.metadata import version

import pytest
from tests.support.commands import run_deadpan

from deadpan.cli import COMMAND_SUMMARIES


@pytest.mark.parametrize("command", COMMAND_SUMMARIES)
def test_every_listed_command_loads(command):
    assert f"{command} [OPTIONS]" in run_deadpan(command, "--help").stdout


def test_unknown_command_gets_a_suggestion():
    assert "Did you mean 'score'" in run_deadpan("scor", status=2).stderr


def test_command_list_does_not_import_the_settings():
    command = [sys.executable, "-X", "importtime", "-m", "deadpan", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "import-mmsd" in result.stdout and "pydantic" not in result.stderr


def test_version_is_that_of_the_package():
    assert run_deadpan("--version").stdout == f"deadpan {version('deadpan')}\n"
