"""Run a part of kernelwatch_bench as a process of its own, and hear its events."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Generator, Mapping
from pathlib import Path
from typing import Any

from ..errors import UserError

Event = dict[str, Any]
Events = Generator[Event, None, None]


class Stopped(UserError):
    """The process died without a word, as when it is killed."""


def events_of(module: str, request: Mapping[str, object], cwd: Path, *, verbose: bool = False) -> Events:
    """Send the request as a line of JSON, and yield each line of the answer. An "error" event is raised.

    The process's own talk goes to stderr if `verbose`, and is otherwise shown only if it dies without a word.
    """
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            # -P: a folder of the project's, such as `kernels`, must not shadow an installed package.
            [sys.executable, "-P", "-m", module],
            cwd=cwd,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if verbose else log,
            text=True,
            # Ctrl-C is ours to handle. The process ends itself when its stdin closes, however we go.
            start_new_session=True,
        ) as process,
    ):
        assert process.stdin
        assert process.stdout
        print(json.dumps(request), file=process.stdin, flush=True)
        for line in process.stdout:
            event = json.loads(line)
            if event["event"] == "error":
                raise UserError(event["text"])
            yield event
        if process.wait():
            log.seek(0)
            sys.stderr.write(log.read().decode(errors="replace")[-4000:])
            raise Stopped(f"measuring stopped with status {process.returncode}; what was recorded before is kept")
