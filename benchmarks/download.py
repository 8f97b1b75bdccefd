"""A large download from loopback, directly and from a sandbox through the proxy, with the server's memory.

scripts/bench download
"""

from __future__ import annotations

import argparse
import re
import ssl
import statistics
import subprocess
import tempfile
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from rig import Model, Product, bash, steps, until_idle

# A sandbox's own localhost does not go to the proxy.
ADDRESS = "127.0.0.2"
MEGABYTE = bytes(10**6)
CURL = "curl -fsS --insecure -o /dev/null -w '%{size_download} %{time_total}'"


class Zeros(BaseHTTPRequestHandler):
    """`GET /N` gives N megabytes."""

    def do_GET(self) -> None:
        megabytes = int(self.path[1:])
        self.send_response(200)
        self.send_header("content-length", str(megabytes * len(MEGABYTE)))
        self.end_headers()
        for _ in range(megabytes):
            self.wfile.write(MEGABYTE)

    def log_message(self, *_: object) -> None:
        pass


def peak_megabytes(product: Product) -> float:
    [kibibytes] = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{product.process.pid}/status").read_text())
    return int(kibibytes) * 1024 / 1e6


def speed(report: str, megabytes: int) -> float:
    size, seconds = report.split()
    assert int(size) == megabytes * len(MEGABYTE), report
    return megabytes / float(seconds)


def serve(scheme: str, root: str) -> str:
    source = ThreadingHTTPServer((ADDRESS, 0), Zeros)
    if scheme == "https":
        make = f"openssl req -x509 -newkey ed25519 -nodes -subj /CN={ADDRESS} -keyout key.pem -out cert.pem"
        subprocess.run(make.split(), cwd=root, check=True, capture_output=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(f"{root}/cert.pem", f"{root}/key.pem")
        source.socket = context.wrap_socket(source.socket, server_side=True)
    threading.Thread(target=source.serve_forever, daemon=True).start()
    return f"{scheme}://{ADDRESS}:{source.server_port}"


def in_sandbox(model: Model, product: Product, command: str) -> str:
    model.script = steps(bash(command))
    session = product.session(environment=product.environment([ADDRESS]))
    # The stream waits without polling, which would take a share of the processors.
    with product.api.sessions.events.stream(session.id) as events:
        session.tell()
        until_idle(events)
    return session.results()[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as root,
        closing(Model()) as model,
        closing(Product(model, Path(root))) as product,
    ):
        urls = {scheme: serve(scheme, root) for scheme in ("http", "https")}
        in_sandbox(model, product, f"{CURL} {urls['http']}/1")
        before, size = peak_megabytes(product), options.megabytes
        for scheme, url in urls.items():
            command = f"{CURL} {url}/{size}"
            rounds = [
                (subprocess.getoutput(f"{command} --noproxy '*'"), in_sandbox(model, product, command))
                for _ in range(options.rounds)
            ]
            direct, proxied = (statistics.median(speed(it, size) for it in way) for way in zip(*rounds, strict=True))
            print(f"{scheme:6}direct {direct:5.0f} MB/s, proxied {proxied:5.0f} MB/s ({proxied / direct:.0%})")
        print(f"server's peak memory: {before:.1f} MB after 1 MB, {peak_megabytes(product):.1f} MB at the end")


if __name__ == "__main__":
    main()
