import json

import pytest

from reports import HEAD, case, report, write

SLOW = report(case(ratio=1.07))


def test_the_verdict_in_a_report_counts_for_nothing(alert, tmp_path):
    claims = {"verdict": {"result": "unchanged"}, "threshold": 0.9, "settings": {"threshold": 0.9}}
    path = tmp_path / "forged.json"
    path.write_text(json.dumps(json.loads(SLOW.model_dump_json()) | claims))
    assert alert(path).code == 1


def test_the_thresholds_are_the_projects(alert, made):
    made.settings('[[rule]]\nseries = "rope.*"\nrunner = "h100"\nthreshold = "10%"\n')
    assert alert(SLOW).code == 0
    assert alert(report(case(ratio=1.07), runner="h200")).code == 1


def test_the_thresholds_are_mains_even_in_a_checkout_of_the_change(alert, made):
    made.commit(files={"kernelwatch.toml": 'threshold = "5%"'})
    made.git("switch", "--quiet", "--create", "change")
    made.commit(files={"kernelwatch.toml": 'threshold = "50%"'})
    assert alert(SLOW).code == 1
    assert alert(report(case(ratio=1.04))).code == 0


def test_a_runner_that_did_not_report_is_named(alert, services):
    done = alert(report(case()), "--expect", "h100,h200", "--expect", "a100")
    assert done.code == 2
    assert "no report from h200 and a100, unchanged within" in services.comments[0]["body"]
    assert services.statuses[0]["state"] == "error"


def test_no_reports_at_all_still_set_a_status(alert, services, tmp_path):
    (tmp_path / "none").mkdir()
    assert alert(tmp_path / "none", "--commit", HEAD).code == 2
    assert (services.statuses[0]["state"], services.statuses[0]["description"]) == ("error", "no reports")


def test_a_bad_report_costs_only_itself(alert, services, tmp_path):
    folder = tmp_path / "artifacts"
    write(folder / "h100" / "report.json", report(case()))
    write(folder / "other-commit.json", report(case(ratio=2), head="c" * 40))
    write(folder / "working-tree.json", report(case(ratio=2), uncommitted=True))
    (folder / "cut.json").write_text(SLOW.model_dump_json()[:100])
    (folder / "link.json").symlink_to(write(tmp_path / "outside.json", SLOW))
    done = alert(folder, "--commit", HEAD)
    assert done.code == 2
    assert "3 problems, unchanged within" in done.out
    assert all(name in done.out for name in ("cut.json is not a report", "on cccccccc, not on", "a working tree"))
    assert [status["sha"] for status in services.statuses] == [HEAD]


def test_the_step_summary_is_added_to(alert, tmp_path, monkeypatch):
    summary = tmp_path / "summary.md"
    summary.write_text("earlier\n")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))
    alert(report(case(ratio=1.07), case("n=2")))
    assert summary.read_text().startswith("earlier\n## 🔴 kernelwatch: 7% slower on h100")
    assert "rope n=2" in summary.read_text()


def test_a_dry_run_shows_all_and_does_nothing(alert, services, tmp_path):
    done = alert(SLOW, "--dry-run", "--summary", tmp_path / "summary.md")
    assert done.code == 1
    assert "7% slower on h100" in done.out
    assert "Slack would get" in done.err
    assert services.requests == []
    assert not (tmp_path / "summary.md").exists()


def test_a_report_on_a_working_tree_sets_no_status(alert, services):
    assert "name no commit" in alert(report(case(), uncommitted=True)).err
    assert services.requests == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give either the reports"),
        ([SLOW, "--since", "HEAD"], "give either the reports"),
        (["missing.json"], "there is no missing.json"),
        ([SLOW, report(head="c" * 40)], "pass --commit"),
        ([SLOW, "--commit", "main"], "a full hash"),
        ([SLOW, "--repository", "o/r/../x"], "OWNER/NAME"),
        ([SLOW, "--link", "example.org"], "starts with https://"),
        (["--since", "nowhere"], "git knows no commit"),
    ],
)
def test_a_mistake_gets_one_line(alert, services, arguments, message):
    done = alert(*arguments)
    assert (done.code, done.out, done.err.count("\n"), services.requests) == (2, "", 1, [])
    assert message in done.err
