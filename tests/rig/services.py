"""Outside services for an agent to use, all on loopback: a web host, a git host, an MCP server."""

from __future__ import annotations

import base64
import json
import os
import ssl
import subprocess
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any


@dataclass
class Hit:
    method: str
    path: str
    headers: dict[str, str]
    body: bytes


Answer = tuple[int, dict[str, str], bytes]


class Host:
    """An HTTP server that records what reaches it. Each has a loopback address of its own choice."""

    def __init__(
        self,
        answer: Callable[[Hit], Answer] | None = None,
        address: str = "127.0.0.2",
        tls: ssl.SSLContext | None = None,
    ) -> None:
        hits: list[Hit] = []
        self.hits, self.address = hits, address

        class Handler(BaseHTTPRequestHandler):
            def serve(self) -> None:
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                while self.headers.get("transfer-encoding") == "chunked":
                    size = int(self.rfile.readline(), 16)
                    body += self.rfile.read(size + 2)[:size]
                    if not size:
                        break
                hits.append(hit := Hit(self.command, self.path, {k.lower(): v for k, v in self.headers.items()}, body))
                status, headers, payload = answer(hit) if answer else (200, {}, b"hello from the host")
                self.send_response(status)
                for name, value in {**headers, "content-length": str(len(payload))}.items():
                    self.send_header(name, value)
                # The client may have been killed.
                with suppress(ConnectionError):
                    self.end_headers()
                    self.wfile.write(payload)

            do_GET = do_POST = do_PUT = do_DELETE = serve

            def log_message(self, *_: Any) -> None:
                pass

        self._server = ThreadingHTTPServer((address, 0), Handler)
        # Past its usual backlog of five, a connection waits for seconds.
        self._server.socket.listen(1024)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True, do_handshake_on_connect=False)
        self.url = f"{'https' if tls else 'http'}://{address}:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def __enter__(self) -> Host:
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()


def authority(root: Path) -> tuple[Path, ssl.SSLContext]:
    """A new certificate authority's file, and TLS for 127.0.0.2 and 127.0.0.3 that it vouches for."""
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    own = "-subj /CN=authority -keyout ca.key -out ca.pem -addext keyUsage=keyCertSign"
    host = (
        "-subj /CN=host -keyout host.key -out host.pem -CA ca.pem -CAkey ca.key"
        " -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.2,IP:127.0.0.3"
    )
    for options in (own, host):
        subprocess.run(f"{make} {options}".split(), cwd=root, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(root / "host.pem", root / "host.key")
    return root / "ca.pem", tls


def as_json(value: Any, status: int = 200) -> Answer:
    return status, {"content-type": "application/json"}, json.dumps(value).encode()


def git_host(root: Path, token: str) -> Callable[[Hit], Answer]:
    """Serves `root`/team/repo.git, made here with one commit, to whoever shows the token."""
    work, bare = root / "seed", root / "team/repo.git"
    work.mkdir(parents=True)
    (work / "README.md").write_text("first commit\n")
    subprocess.run(
        "git init -qb main && git add . && git -c user.name=t -c user.email=t@example.com commit -qm first"
        f" && git clone -q --bare . {bare}",
        shell=True,
        cwd=work,
        check=True,
    )

    def answer(hit: Hit) -> Answer:
        scheme, _, value = hit.headers.get("authorization", "").partition(" ")
        if token not in (base64.b64decode(value).decode() if scheme.lower() == "basic" else value):
            return 401, {"www-authenticate": 'Basic realm="git"'}, b""
        path, _, query = hit.path.partition("?")
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "agent",
            "REQUEST_METHOD": hit.method,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": hit.headers.get("content-type", ""),
            "HTTP_CONTENT_ENCODING": hit.headers.get("content-encoding", ""),
        }
        output = subprocess.run(["git", "http-backend"], input=hit.body, env=env, capture_output=True, check=False)
        head, _, body = output.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return int(headers.pop("Status", "200")[:3]), headers, body

    return answer


def mcp_server(
    tools: list[dict[str, Any]], accepts: Callable[[str], bool], page_size: int = 1
) -> Callable[[Hit], Answer]:
    """Streamable HTTP. A call answers with the tool's name and its arguments."""

    def answer(hit: Hit) -> Answer:
        if not accepts(hit.headers.get("authorization", "").removeprefix("Bearer ")):
            return 401, {"www-authenticate": 'Bearer error="invalid_token"'}, b""
        if hit.method != "POST":
            return 405, {}, b""
        message = json.loads(hit.body)
        params = message.get("params") or {}
        if "id" not in message:
            return 202, {}, b""
        reply: dict[str, Any] = {"jsonrpc": "2.0", "id": message["id"]}
        if message["method"] == "initialize":
            reply["result"] = {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "rig", "version": "1"},
            }
        elif message["method"] == "tools/list":
            start = int(params.get("cursor") or 0)
            more = {"nextCursor": str(start + page_size)} if start + page_size < len(tools) else {}
            reply["result"] = {"tools": tools[start : start + page_size], **more}
        elif message["method"] == "tools/call":
            text = f"{params['name']} got {json.dumps(params.get('arguments'))}"
            reply["result"] = {"content": [{"type": "text", "text": text}]}
        else:
            reply["error"] = {"code": -32601, "message": "method not found"}
        return as_json(reply)

    return answer
