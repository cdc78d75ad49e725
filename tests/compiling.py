"""Triton's interpreter is on in the tests' own process, so whatever must really compile runs in another.

Importing torch and Triton takes as long as compiling several kernels. So one server, which is this file as a script,
imports them, and each script runs in a fork of it.
"""

import json
import multiprocessing
import os
import re
import runpy
import signal
import subprocess
import sys
from functools import cache
from importlib import import_module
from pathlib import Path
from tempfile import NamedTemporaryFile
from textwrap import dedent, indent

import pytest

_FOLDER = Path(__file__).with_name("ops")
_ON_EVERY_TARGET = """
import json, torch, kernelwatch_ops as ops, offline
names = {{}}
for target in offline.TARGETS:
    with offline.compiling_for(target) as kernels:
{}
    names[target] = " ".join(kernel.name for kernel in kernels if kernel.kernel)
print(json.dumps(names))
"""
_ON_HOPPER = """
import json, torch, kernelwatch_ops as ops, offline
with offline.compiling_for("sm_90") as kernels:
{}
print(json.dumps([(kernel.name, {}) for kernel in kernels if "hopper" in kernel.name]))
"""


def run_without_interpreter(*arguments):
    """Run a script, or `-c` and some code, in the folder of `offline.py`. Return what it prints."""
    pytest.importorskip("triton")
    server = _server()
    with NamedTemporaryFile("r") as stdout, NamedTemporaryFile("r") as stderr:
        try:
            print(json.dumps([stdout.name, stderr.name, *map(str, arguments)]), file=server.stdin, flush=True)
            status = int(server.stdout.readline())
        except BaseException:
            # After a time-out, the next test would be handed this one's answer.
            os.killpg(server.pid, signal.SIGKILL)
            _server.cache_clear()
            raise
        assert status == 0, f"exit status {status}\n{stderr.read()}"
        return stdout.read()


def kernels_by_target(calls):
    """Name the kernels that some code compiles for each target. It may use `torch`, `ops` and `target`."""
    return json.loads(run_without_interpreter("-c", _ON_EVERY_TARGET.format(indent(dedent(calls), " " * 8))))


def hopper_ptx(calls):
    """Return the name and PTX of each Hopper kernel that some code launches. It may use `torch` and `ops`.

    Put `sm_90` in the name of a test that uses this, and `make tritons` runs it on other releases of Triton too.
    """
    return _on_hopper(calls, 'kernel.asm["ptx"]')


def hopper_sass(calls):
    """As `hopper_ptx`, for the machine code."""
    return _on_hopper(calls, "offline.machine_code(kernel)")


def _on_hopper(calls, code):
    return json.loads(run_without_interpreter("-c", _ON_HOPPER.format(indent(dedent(calls), " " * 4), code)))


def copy_widths(ptx):
    """Return the bytes that a kernel's `cp.async`s move. Triton narrows them in silence if it doubts an alignment."""
    return {int(width, 16) for width in re.findall(r"cp\.async\.c[ag]\.shared\.global.*\], (0x\w+)", ptx)}


def fenced_products(ptx):
    """Count the places where a kernel waits for copies, fences them, meets at a barrier, and only then multiplies."""
    steps = re.findall(r"cp\.async\.wait_group|fence\.proxy\.async|bar(?:rier)?\.sync|wgmma\.mma_async", ptx)
    # Triton 3.8 and later add a fence of their own after the barrier.
    return len(re.findall("cfcb+f?w", "".join(step[0] for step in steps)))


@cache
def _server():
    # A test file that runs as the script needs the same imports as it has here.
    environment = os.environ | {"TRITON_INTERPRET": "0", "PYTHONPATH": os.pathsep.join([str(_FOLDER), *sys.path])}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, __file__], cwd=_FOLDER, env=environment, start_new_session=True, **pipes)


def _run(stdout, stderr, *arguments):
    os.dup2(os.open(stdout, os.O_WRONLY), 1)
    os.dup2(os.open(stderr, os.O_WRONLY), 2)
    sys.argv = list(arguments)
    if arguments[0] == "-c":
        exec(arguments[1], {"__name__": "__main__"})
    else:
        runpy.run_path(arguments[0], run_name="__main__")


def _serve():
    """Answer each request with its exit status, until the tests' process ends."""
    import_module("offline")
    # This hashes all of Triton, once in each process that compiles.
    import_module("triton.runtime.cache").triton_key()
    for request in sys.stdin:
        fork = multiprocessing.get_context("fork").Process(target=_run, args=json.loads(request))
        fork.start()
        fork.join()
        print(fork.exitcode, flush=True)


if __name__ == "__main__":
    _serve()
