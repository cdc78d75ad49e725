import pytest

from histories import Run
from reports import case, report
from services import HANG_UP, HOOK, Fault

SLOW = report(case(ratio=1.07))


def texts(message):
    return [block["text"]["text"] for block in message["blocks"] if block["type"] == "section"]


def test_the_digest_gives_the_verdict_the_rows_and_a_link(alert, services):
    alert(SLOW, "--link", "https://example.org/run?a=1&b=2")
    (message,) = services.slack
    title, row = texts(message)
    assert title == message["text"] == "o/r bbbbbbbb: 7% slower on h100"
    assert "rope n=1: +7.0%" in row
    assert "registers 96 to 168" in row
    assert message["blocks"][-1]["elements"][0]["text"] == "<https://example.org/run?a=1&amp;b=2|Details>"


def test_names_stay_text(alert, services):
    alert(report(case("<!channel> *x* 核" + "&" * 480, 1.07), runner="<@U1>"))
    (message,) = services.slack
    assert "<" not in str(message)
    assert "&lt;!channel&gt; *x* 核" in texts(message)[1]
    assert {block["text"]["type"] for block in message["blocks"]} == {"plain_text"}


def test_throttling_is_waited_out(alert, services, waits):
    services.faults.append(Fault("POST", HOOK, 429, {"Retry-After": 30}))
    alert(SLOW)
    assert (waits, len(services.slack)) == ([30], 1)


@pytest.mark.parametrize("status", [500, HANG_UP])
def test_a_message_that_may_have_arrived_is_not_sent_again(alert, services, status):
    services.faults.append(Fault("POST", HOOK, status, applied=True))
    done = alert(SLOW)
    assert (done.code, len(services.slack)) == (1, 1)
    assert "may have arrived" in done.err


@pytest.mark.parametrize(("said", "shown"), [("no_service", "404 (no_service)"), (f"No {HOOK} here", "404:")])
def test_a_refusal_is_explained_without_the_address(alert, services, said, shown):
    services.faults.append(Fault("POST", HOOK, 404, message=said))
    assert f"Slack answered {shown}" in alert(SLOW).err


def test_a_malformed_address_is_explained_without_being_shown(alert, monkeypatch):
    monkeypatch.setenv("SLACK_WEBHOOK_URL", HOOK)
    assert "SLACK_WEBHOOK_URL must be an address" in alert(SLOW).err


def test_a_regression_on_main_is_announced_once(alert, services, made):
    def push(*runs):
        made.git("add", "results")
        made.commit("Record results")
        commits = made.runs(*runs)
        return commits, alert("--since", "HEAD")

    made.runs(Run(10), Run(10), Run(10))
    assert push(Run(10))[1].code == 0
    assert services.slack == []

    (culprit,), done = push(Run(12, code="b", registers=168))
    assert done.code == 1
    title, row = texts(services.slack[0])
    assert title == "o/r: 1 newly confirmed regression"
    assert all(fact in row for fact in (culprit[:8], "h100", "+20.0%", "registers 96 to 168"))
    assert culprit[:8] in done.out

    assert push(Run(12, code="b", registers=168))[1].code == 0
    assert len(services.slack) == 1
    assert services.count("POST", "/api/") == 0


def test_a_runner_that_slows_the_baselines_too_is_not_announced(alert, services, made):
    made.runs(Run(10), Run(10), Run(10))
    made.git("add", "results")
    made.commit("Record results")
    made.runs(Run(12, eager=120, compiled=48))
    assert alert("--since", "HEAD").code == 0
    assert services.slack == []
