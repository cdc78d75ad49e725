"""The process's side of a task for `kernelwatch`: one JSON request on stdin, and one JSON event a line on stdout."""

import json
import os
import signal
import sys
import threading
from collections.abc import Callable
from typing import Any

from asv.console import log
from asv.util import UserError

Report = Callable[..., None]


def answer(task: Callable[[dict[str, Any], Report], None]) -> None:
    """Do the task, which reports events by name and details. Whatever else is printed goes to stderr."""
    events = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def report(event: str, **details: object) -> None:
        print(json.dumps({"event": event, **details}), file=events)

    request = json.loads(sys.stdin.readline())
    threading.Thread(target=_end_with_parent, daemon=True).start()
    log.enable()
    try:
        task(request, report)
    except UserError as error:
        report("error", text=str(error))
        sys.exit(1)
    finally:
        log.flush()


def _end_with_parent() -> None:
    """The parent holds stdin open for as long as it lives. It made this process a group, which takes in any build."""
    os.read(0, 1)
    os.killpg(os.getpid(), signal.SIGKILL)
