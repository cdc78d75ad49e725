"""Triton's interpreter is on in the tests' own process, so whatever must really compile runs in another."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


def run_without_interpreter(*arguments):
    """Run Python in the folder of `offline.py`, and return what it prints."""
    pytest.importorskip("triton")
    # A test file that runs as the script needs the same imports as it has here.
    environment = os.environ | {"TRITON_INTERPRET": "0", "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=Path(__file__).with_name("ops"), env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout
