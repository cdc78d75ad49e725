"""A loopback server that answers as GitHub's and Slack's documentation say that they do."""

import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

TOKEN = "ghs_token-of-the-test"
HOOK = "/services/T0/B0/hook-of-the-test"
BOT = {"login": "github-actions[bot]", "type": "Bot"}
PERSON = {"login": "someone", "type": "User"}
HANG_UP = 0


@dataclass
class Fault:
    """Answers the next `times` requests that match, after letting them take effect if `applied`."""

    method: str
    path: str
    status: int
    headers: dict = field(default_factory=dict)
    message: str = "Server Error"
    times: int = 1
    applied: bool = False


class Services:
    """The API lies under /api/v3, as on an Enterprise server. Repository o/r has one pull request, number 7."""

    def __init__(self, head):
        self.pulls = [{"number": 7, "head": {"sha": head}}]
        self.files = [{"filename": "kernels/x.py"}]
        self.comments, self.statuses, self.slack, self.requests, self.faults = [], [], [], [], []
        self.user = BOT
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.services = self
        self.origin = f"http://127.0.0.1:{self._server.server_port}"
        self.api, self.webhook = f"{self.origin}/api/v3", self.origin + HOOK
        self.environment = {
            "GITHUB_API_URL": self.api,
            "GITHUB_REPOSITORY": "o/r",
            "GITHUB_TOKEN": TOKEN,
            "GITHUB_STEP_SUMMARY": "",
            "SLACK_WEBHOOK_URL": self.webhook,
            "no_proxy": "127.0.0.1",
        }

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def comment(self, body, user):
        self.comments.append({"id": 1000 + len(self.comments), "body": body, "user": user})
        return self.comments[-1]

    def count(self, method, path):
        return sum(method == seen and path in url for seen, url in self.requests)

    def answer(self, method, url, token, body):
        self.requests.append((method, url))
        fault = next((f for f in self.faults if f.times and f.method == method and re.search(f.path, url)), None)
        if fault is None:
            return self._route(method, urlsplit(url), token, body)
        fault.times -= 1
        if fault.applied:
            self._route(method, urlsplit(url), token, body)
        return fault.status, fault.message if url == HOOK else {"message": fault.message}, fault.headers

    def _route(self, method, url, token, body):
        if url.path == HOOK:
            texts = [block["text"]["text"] for block in body["blocks"] if block["type"] == "section"]
            if len(body["blocks"]) > 50 or not all(0 < len(text) <= 3000 for text in texts):
                return 400, "invalid_blocks", {}
            self.slack.append(body)
            return 200, "ok", {}
        if token != f"Bearer {TOKEN}":
            return 401, {"message": "Bad credentials"}, {}
        if body and (len(body.get("body", "")) > 65536 or len(body.get("description", "")) > 140):
            return 422, {"message": "Validation Failed"}, {}
        match method, url.path.removeprefix("/api/v3/").removeprefix("repos/o/r/").split("/"):
            case "GET", ["user"] if self.user == BOT:
                return 403, {"message": "Resource not accessible by integration"}, {}
            case "GET", ["user"]:
                return 200, self.user, {}
            case "GET", ["pulls"]:
                return self._page(self.pulls, url)
            case "GET", ["pulls", "7", "files"]:
                return self._page(self.files[:3000], url)
            case "GET", ["issues", "7", "comments"]:
                return self._page(self.comments, url)
            case "GET", ["commits", commit, "statuses"]:
                return self._page([status for status in reversed(self.statuses) if status["sha"] == commit], url)
            case "POST", ["issues", "7", "comments"]:
                return 201, self.comment(body["body"], self.user), {}
            case "PATCH", ["issues", "comments", number]:
                self.comments[int(number) - 1000].update(body)
                return 200, self.comments[int(number) - 1000], {}
            case "POST", ["statuses", commit] if body["state"] in ("error", "failure", "pending", "success"):
                self.statuses.append({**body, "sha": commit})
                return 201, self.statuses[-1], {}
        return 404, {"message": "Not Found"}, {}

    def _page(self, items, url):
        query = dict(parse_qsl(url.query))
        size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
        following = f"{self.origin}{url.path}?{urlencode({**query, 'page': page + 1})}"
        headers = {"Link": f'<{following}>; rel="next"'} if page * size < len(items) else {}
        return 200, items[(page - 1) * size : page * size], headers


class _Handler(BaseHTTPRequestHandler):
    def _handle(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        token = self.headers.get("Authorization")
        status, body, headers = self.server.services.answer(self.command, self.path, token, sent and json.loads(sent))
        if status == HANG_UP:
            return
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(data)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PATCH = _handle

    def log_message(self, *_):
        pass
