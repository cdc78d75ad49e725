import time

import pytest

from kernelwatch.alerts.github import MARKER
from reports import HEAD, case, report
from services import BOT, HANG_UP, PERSON, TOKEN, Fault

SLOW, CLEAN = report(case(ratio=1.07)), report(case())


def test_a_regression_gets_a_comment_and_a_failing_status(alert, services):
    done = alert(SLOW, report(case(ratio=0.9), runner="h200"), "--link", "https://example.org/run/1")
    assert done.code == 1
    (comment,), (status,) = services.comments, services.statuses
    assert "7% slower on h100, faster on h200" in comment["body"]
    assert "[Full report](https://example.org/run/1)" in comment["body"]
    assert status == {
        "sha": HEAD,
        "context": "kernelwatch",
        "state": "failure",
        "description": "7% slower on h100, faster on h200",
        "target_url": "https://example.org/run/1",
    }


def test_a_clean_pull_request_gets_a_green_status_and_nothing_else(alert, services):
    assert alert(CLEAN).code == 0
    assert [status["state"] for status in services.statuses] == ["success"]
    assert services.comments == services.slack == []


def test_the_comment_is_updated_when_the_regression_is_fixed(alert, services):
    alert(SLOW)
    alert(CLEAN)
    (comment,) = services.comments
    assert "unchanged within" in comment["body"]
    assert "slower" not in comment["body"]


def test_running_again_repeats_no_message(alert, services):
    alert(SLOW)
    alert(SLOW)
    assert (len(services.comments), len(services.slack), services.count("PATCH", "comments")) == (1, 1, 0)


@pytest.mark.parametrize("user", [BOT, {"login": "perf-account", "type": "User"}])
def test_our_comment_is_found_on_a_late_page_and_behind_an_imitation(alert, services, user):
    services.user = user
    services.pulls[:0] = [{"number": 100 + n, "head": {"sha": "c" * 40}} for n in range(150)]
    imitation = services.comment(MARKER + "mine", PERSON)
    for _ in range(230):
        services.comment("talk", BOT)
    ours = services.comment(MARKER + "old", user)
    alert(SLOW)
    assert len(services.comments) == 232
    assert imitation["body"] == MARKER + "mine"
    assert "7% slower" in ours["body"]


def test_a_pull_request_that_has_moved_on_keeps_its_comment(alert, services):
    services.pulls[0]["head"]["sha"] = "c" * 40
    newer = services.comment(MARKER + "newer", BOT)
    alert(SLOW)
    assert newer["body"] == MARKER + "newer"
    assert [status["sha"] for status in services.statuses] == [HEAD]


@pytest.mark.parametrize(
    ("status", "advice"), [(403, "pull-requests: write"), (422, "Validation Failed"), (401, "check GITHUB_TOKEN")]
)
@pytest.mark.parametrize(("made_report", "code"), [(SLOW, 1), (report(case(ratio=0.8)), 0)])
def test_a_refused_comment_is_explained_and_the_verdict_stands(alert, services, status, advice, made_report, code):
    services.faults.append(Fault("POST", "comments", status, message=f"Validation Failed for {TOKEN}", times=9))
    done = alert(made_report)
    assert done.code == code
    assert f"GitHub answered {status}" in done.err
    assert advice in done.err
    assert services.count("POST", "comments") == 1
    assert len(services.statuses) == len(services.slack) == 1


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        (Fault("POST", "comments", 429, {"Retry-After": 7}), [7]),
        (Fault("POST", "comments", 403, {"Retry-After": 7, "X-RateLimit-Remaining": 0, "X-RateLimit-Reset": 1}), [7]),
        (Fault("POST", "comments", 403, message="You have exceeded a secondary rate limit", times=2), [60, 120]),
        (Fault("GET", "comments", 429), [60]),
        (Fault("GET", "pulls", 503, times=3), [1, 2, 4]),
    ],
)
def test_throttling_and_faults_are_waited_out(alert, services, waits, fault, expected):
    services.faults.append(fault)
    alert(SLOW)
    assert waits == expected
    assert len(services.comments) == 1


def test_a_spent_quota_is_waited_for_unless_that_takes_too_long(alert, services, waits):
    def spent(seconds):
        return {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(time.time()) + seconds}

    services.faults += [Fault("POST", "comments", 403, spent(800)), Fault("POST", "statuses", 403, spent(3000))]
    done = alert(SLOW)
    assert len(waits) == 1
    assert 200 < waits[0] <= 801
    assert (len(services.comments), len(services.statuses)) == (1, 0)
    assert "asks for a wait of" in done.err


@pytest.mark.parametrize("status", [502, HANG_UP])
@pytest.mark.parametrize("applied", [True, False])
def test_a_lost_answer_never_posts_twice(alert, services, status, applied):
    services.faults += [Fault("POST", path, status, applied=applied) for path in ("comments", "statuses")]
    done = alert(SLOW)
    assert len(services.comments) == len(services.statuses) == 1
    assert services.count("POST", "comments") == (1 if applied else 2)
    assert "was created" in done.err


def test_retries_end(alert, services):
    services.faults.append(Fault("POST", "comments", 500, times=99))
    done = alert(SLOW)
    assert (done.code, services.count("POST", "comments")) == (1, 5)
    assert "answered 500, 5 times over" in done.err


def test_the_token_does_not_follow_a_page_to_another_origin(alert, services):
    elsewhere = services.origin.replace("http:", "https:")
    services.answer = lambda *_: (200, [], {"Link": f'<{elsewhere}/next>; rel="next"'})
    assert "another host" in alert(SLOW).err


def test_an_address_that_is_not_the_api_is_explained(alert, services):
    services.answer = lambda *_: (200, "<html>", {})
    done = alert(SLOW)
    assert done.code == 1
    assert "/api/v3" in done.err


def test_a_huge_verdict_fits_the_comment_and_the_status(alert, services):
    cases = [case(f"n={n}", 1.05 + n / 5000) for n in range(2000)]
    done = alert(report(*cases), "--expect", ",".join(f"runner-{n}" for n in range(30)))
    (comment,), (status,), (digest,) = services.comments, services.statuses, services.slack
    assert 55_000 < len(comment["body"].encode()) < 60_100
    assert status["description"].startswith("up to 45% slower on h100, no report from runner-0 and")
    assert "and 1,992 more" in str(digest)
    assert done.out.count("kernelwatch check") == 2000


@pytest.mark.parametrize(
    "file",
    [
        {"filename": "benchmarks/rope.py"},
        {"filename": "kernelwatch.toml"},
        {"filename": "kernelwatch-accepted.toml"},
        {"filename": "asv.conf.json"},
        {"filename": ".github/workflows/check.yml"},
        {"filename": "tools/kernelwatch_bench/_gate.py"},
        {"filename": "attic/rope.py", "previous_filename": "benchmarks/rope.py"},
    ],
)
def test_an_edit_that_the_report_hides_is_still_called_out(alert, services, file):
    services.files = [{"filename": f"docs/{n}.md"} for n in range(120)] + [file]
    assert alert(CLEAN).code == 0
    (comment,) = services.comments
    assert "edits files that judge it" in comment["body"]
    assert file.get("previous_filename", file["filename"]) in comment["body"]
    assert "docs/" not in comment["body"]


def test_no_status_passes_while_the_edits_are_unknown(alert, services):
    services.files = [{"filename": f"docs/{n}.md"} for n in range(3001)]
    alert(CLEAN)
    services.faults.append(Fault("GET", "files", 404))
    alert(CLEAN)
    assert [status["state"] for status in services.statuses] == ["error", "error"]
