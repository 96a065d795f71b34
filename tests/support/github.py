"""What the action needs of GitHub: a runner for its steps, and the API for comments."""

import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from tempfile import mkdtemp
from types import SimpleNamespace
from urllib.parse import parse_qs, urlparse

import yaml

ROOT = Path(__file__).parents[2]
REPOSITORY = "ada/subject"
TOKEN = "a-workflows-token"
BOT = {"login": "github-actions[bot]", "type": "Bot"}


class Api(HTTPServer):
    """The comments of one pull request, on loopback."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.comments, self.may_write = [], True
        self.variables = {
            "GITHUB_API_URL": f"http://127.0.0.1:{self.server_port}",
            "GITHUB_REPOSITORY": REPOSITORY,
            "no_proxy": "127.0.0.1",
        }

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def add(self, body, user):
        number = len(self.comments)
        self.comments.append({"id": number, "body": body, "user": user, "html_url": f"#{number}"})
        return self.comments[-1]


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        api, url = self.server, urlparse(self.path)
        route = self.command, url.path.removeprefix(f"/repos/{REPOSITORY}/issues/")
        sent = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self.send_error(401)
        if url.path == "/user" or (sent and not api.may_write):
            return self.send_error(403)
        if len(sent.get("body", "")) > 65_536:
            return self.send_error(422)
        if route == ("GET", "7/comments"):
            size, page = (int(parse_qs(url.query)[key][0]) for key in ("per_page", "page"))
            found = api.comments[(page - 1) * size : page * size]
        elif route == ("POST", "7/comments"):
            found = api.add(sent["body"], BOT)
        elif route[0] == "PATCH" and route[1].startswith("comments/"):
            (found := api.comments[int(route[1].removeprefix("comments/"))]).update(sent)
        else:
            return self.send_error(404)
        self.send_response(200)
        self.end_headers()
        return self.wfile.write(json.dumps(found).encode())

    do_GET = do_POST = do_PATCH = answer

    def log_message(self, *_):
        pass


def evaluate(expression, context):
    """The part of GitHub's expressions that the action uses. What is missing is empty."""

    def lookup(match):
        if match[0].startswith("'"):
            return match[0]
        value = context
        for name in match[0].split("."):
            value = (value or {}).get(name, "")
        return repr(value)

    python = re.sub(r"'[^']*'|[a-z][\w.-]*", lookup, expression)
    return eval(python.replace("&&", "and").replace("||", "or"))


def expand(text, context):
    def as_text(match):
        value = evaluate(match[1], context)
        return json.dumps(value) if isinstance(value, bool) else str(value)

    return re.sub(r"\$\{\{(.*?)\}\}", as_text, text)


def check_out(origin, ref, folder):
    """Do as actions/checkout does by default: one commit, and no tag or other branch."""
    branch = ref.removeprefix("refs/heads/")
    where = ["--detach"] if branch == ref else ["-B", branch]
    subprocess.run(["git", "init", "-q", folder], check=True)
    for step in [
        ["remote", "add", "origin", origin.as_uri()],
        ["fetch", "-q", "--no-tags", "--depth=1", "origin", ref],
        ["checkout", "-q", *where, "FETCH_HEAD"],
    ]:
        subprocess.run(["git", "-C", folder, *step], check=True)
    return folder


def run_action(workspace, event_name, inputs, event=None, variables=None, install=False):
    """Run the steps of action.yml. Those that use another action are only recorded."""
    action = yaml.safe_load((ROOT / "action.yml").read_text())
    assert inputs.keys() <= action["inputs"].keys()
    temp = Path(mkdtemp(dir=workspace.parent))
    if not install:
        (temp / "perfkit-tool/bin").mkdir(parents=True)
        (temp / "perfkit-tool/bin/perfkit").symlink_to(Path(sys.executable).with_name("perfkit"))
    github = {"event_name": event_name, "event": event or {}, "repository": REPOSITORY}
    context = {"github": github | {"token": TOKEN, "run_attempt": 1}, "steps": {}}
    defaults = {name: expand(each["default"], context) for name, each in action["inputs"].items()}
    context["inputs"] = defaults | inputs
    runner = {
        "GITHUB_ACTION_PATH": str(ROOT),
        "GITHUB_OUTPUT": str(output := temp / "output"),
        "GITHUB_STEP_SUMMARY": str(summary := temp / "summary"),
        "RUNNER_TEMP": str(temp),
        "PERFKIT_CACHE": str(temp / "cache"),
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
    }
    summary.touch()
    job = SimpleNamespace(status=0, log="", used={})
    for step in action["runs"]["steps"]:
        if job.status or not evaluate(step.get("if", "1"), context):
            continue
        if "uses" in step:
            given = {name: expand(str(each), context) for name, each in step["with"].items()}
            job.used[step["uses"].partition("@")[0]] = given
            continue
        output.write_text("")
        own = {name: expand(each, context) for name, each in step.get("env", {}).items()}
        done = subprocess.run(
            [step["shell"], "-eo", "pipefail", "-c", expand(step["run"], context)],
            cwd=workspace / expand(step.get("working-directory", "."), context),
            env=os.environ | runner | (variables or {}) | own,
            capture_output=True,
            text=True,
        )
        job.log += done.stdout + done.stderr
        job.status = 0 if step.get("continue-on-error") else done.returncode
        outputs = dict(line.split("=", 1) for line in output.read_text().splitlines())
        context["steps"][step.get("id")] = {"outputs": outputs}
    job.summary = summary.read_text()
    return job
