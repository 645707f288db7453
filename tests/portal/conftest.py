"""A portal on loopback: a TLS web server, an `ssh` that only records, and a clock that only pretends to sleep."""

import base64
import os
import ssl
import sys
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
import trustme

from cubeplan.cli.main import main
from cubeplan.portal import cooldown

USER = "team"
PASSWORD = "pässword 'of' $the team"

FAKE_SSH = """#!/bin/sh
cd "$(dirname "$0")"
echo "$* < $(cat)" >> calls
if [ -e reply ]; then cat reply; exit 255; fi
printf 'Submitting job(s).\\n1 job(s) submitted to cluster %d.\\n' $((40 + $(wc -l < calls)))
"""


@dataclass
class Clock:
    now_s: float = 1.7e9

    def time(self):
        return self.now_s

    def sleep(self, duration_s):
        self.now_s += duration_s


@dataclass
class Portal:
    clock: Clock
    password: str = PASSWORD
    files: dict = field(default_factory=dict)  # Path: (when it appears, content).
    requests: list = field(default_factory=list)
    cut_after_bytes: dict = field(default_factory=dict)  # Path: where its next transfer breaks off.
    forced_status: dict = field(default_factory=dict)
    honours_ranges: bool = True
    sends_lengths: bool = True

    def add_job(self, job_id, files, starts_in_s=0, ends_in_s=0):
        self.files[f"data/{job_id}"] = (self.clock.now_s + starts_in_s, None)
        for name, content in files.items():
            self.files[f"data/{job_id}/{name}"] = (self.clock.now_s + ends_in_s, content)

    def answer(self, path, headers):
        credentials = base64.b64encode(f"{USER}:{self.password}".encode()).decode()
        appears_s, content = self.files.get(path, (float("inf"), None))
        if headers["Authorization"] != f"Basic {credentials}":
            return 401, {}, b""
        if path in self.forced_status:
            return self.forced_status[path], {"Location": "/elsewhere"}, b"an error page"
        if appears_s > self.clock.now_s:
            return 404, {}, b"not found"
        if content is None:
            return 301, {"Location": f"/output/{USER}/{path}/"}, b""
        if not (headers["Range"] and self.honours_ranges):
            return 200, {}, content
        start = int(headers["Range"].removeprefix("bytes=").removesuffix("-"))
        if start >= len(content):
            return 416, {"Content-Range": f"bytes */{len(content)}"}, b""
        return 206, {"Content-Range": f"bytes {start}-{len(content) - 1}/{len(content)}"}, content[start:]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        portal, path = self.server.portal, self.path.removeprefix(f"/output/{USER}/")
        portal.requests.append(
            SimpleNamespace(method=self.command, path=path, range=self.headers["Range"], time_s=portal.clock.now_s)
        )
        status, headers, body = portal.answer(path, self.headers)
        self.send_response(status)
        for name, value in (headers | ({"Content-Length": len(body)} if portal.sends_lengths else {})).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: portal.cut_after_bytes.pop(path, None)])

    def do_HEAD(self):
        self.do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def ssh(tmp_path, monkeypatch):
    """The fake's folder: it lists its calls in `calls`, and fails with the text of `reply` if there is one."""
    folder = tmp_path / "bin"
    folder.mkdir()
    (folder / "ssh").write_text(FAKE_SSH)
    (folder / "ssh").chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    return folder


@pytest.fixture
def portal(tmp_path, monkeypatch, ssh):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.portal = Portal(Clock())
        monkeypatch.setattr(cooldown, "time", server.portal.clock)
        monkeypatch.chdir(tmp_path)
        for name, value in {
            "SSL_CERT_FILE": tmp_path / "authority.pem",
            "XDG_STATE_HOME": tmp_path / "state",
            "no_proxy": "*",
            "CUBEPLAN_PORTAL_HOST": "127.0.0.1",
            "CUBEPLAN_PORTAL_HTTPS_PORT": server.server_port,
            "CUBEPLAN_PORTAL_USER": USER,
            "CUBEPLAN_PORTAL_PASSWORD": PASSWORD,
        }.items():
            monkeypatch.setenv(name, str(value))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.portal
        server.shutdown()


@pytest.fixture
def job_files():
    return {
        "goal.json": b'{"goal": null}',
        "user/cubeplan.jsonl": b"{}\n",
        "user_stderr.txt": b"",
        "robot_data.dat": bytes(range(256)) * 40,
        "camera_data.dat": bytes(range(251)) * 900,
        "report.json": b'{"backend_error": false, "user_returncode": 0}',
    }


@pytest.fixture
def cubeplan(monkeypatch, capsys):
    """Run the command in this process. Returns whether it succeeded, and all that it printed."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["cubeplan", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        message = ending.value.code if isinstance(ending.value.code, str) else ""
        return SimpleNamespace(ok=not ending.value.code, text="".join(capsys.readouterr()) + message)

    return run
