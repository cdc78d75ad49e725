import time
from types import SimpleNamespace

import pytest

from histories import Made
from kernelwatch.alerts import delivery
from reports import HEAD, write
from services import Services


@pytest.fixture
def services(monkeypatch):
    with Services(HEAD) as services:
        for name, value in services.environment.items():
            monkeypatch.setenv(name, value)
        yield services


@pytest.fixture
def waits(monkeypatch):
    """The seconds that retries would have slept."""
    waits = []
    monkeypatch.setattr(delivery, "time", SimpleNamespace(sleep=waits.append, time=time.time))
    return waits


@pytest.fixture
def made(tmp_path):
    return Made(tmp_path / "project")


@pytest.fixture
def alert(made, services, waits, tmp_path, monkeypatch, kernelwatch):
    """Run `kernelwatch alert` on reports and other arguments, in a project of its own and against `services`."""
    monkeypatch.chdir(made.root)

    def run(*arguments):
        words = [
            str(write(tmp_path / f"report{at}.json", each) if hasattr(each, "cases") else each)
            for at, each in enumerate(arguments)
        ]
        done = kernelwatch("alert", *words, code=None)
        assert "of-the-test" not in done.out + done.err, "a secret reached the log"
        return done

    return run
