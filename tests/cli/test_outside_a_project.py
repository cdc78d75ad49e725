import pytest


@pytest.fixture(autouse=True)
def nowhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("command", ["regressions", "compare", "export", "serve", "accept abcdef12 --reason why"])
def test_a_command_that_reads_offers_another_folder(kernelwatch, command):
    assert kernelwatch(*command.split(), code=2).err.endswith("inside an asv project, or pass --results DIR\n")


@pytest.mark.parametrize("command", ["run", "run --results .", "check main", "bisect a b", "alert --dry-run r.json"])
def test_a_command_that_needs_a_project_offers_to_start_one(kernelwatch, command):
    assert kernelwatch(*command.split(), code=2).err.endswith("or start one with `kernelwatch init`\n")
