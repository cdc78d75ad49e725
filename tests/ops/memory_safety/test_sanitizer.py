"""No kernel touches memory outside its tensors, as NVIDIA's compute-sanitizer sees it."""

import os
import shutil
import subprocess
import sys

import pytest

from ops.memory_safety import ragged_calls


@pytest.mark.gpu
@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs compute-sanitizer")
@pytest.mark.parametrize("family", ragged_calls.FAMILIES)
def test_every_access_is_in_bounds(family):
    flags = ["--padding", "256", "--report-api-errors", "no", "--print-limit", "3", "--error-exitcode", "1"]
    done = subprocess.run(
        ["compute-sanitizer", *flags, sys.executable, ragged_calls.__file__, family],
        # PyTorch otherwise carves tensors out of large blocks, inside which no overrun shows.
        env={**os.environ, "PYTORCH_NO_CUDA_MEMORY_CACHING": "1"},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "ERROR SUMMARY: 0 errors" in done.stdout) == (0, True), done.stdout + done.stderr
