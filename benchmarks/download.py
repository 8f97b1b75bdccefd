"""A large download from loopback, directly and from a sandbox through the proxy, with the server's memory.

PYTHONPATH=tests REINSMAN_BIN=target/release/reinsman python benchmarks/download.py
"""

from __future__ import annotations

import argparse
import re
import statistics
import subprocess
import tempfile
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from rig import Model, Product, bash, steps

# A sandbox's own localhost does not go to the proxy.
ADDRESS = "127.0.0.2"
MEGABYTE = bytes(10**6)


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    source = ThreadingHTTPServer((ADDRESS, 0), Zeros)
    threading.Thread(target=source.serve_forever, daemon=True).start()
    curl = "curl -fsS -o /dev/null -w '%{size_download} %{time_total}' " + f"http://{ADDRESS}:{source.server_port}"

    with (
        tempfile.TemporaryDirectory() as root,
        closing(Model()) as model,
        closing(Product(model, Path(root))) as product,
    ):
        environment = product.environment([ADDRESS])

        def direct(megabytes: int) -> float:
            return speed(subprocess.getoutput(f"{curl}/{megabytes} --noproxy '*'"), megabytes)

        def proxied(megabytes: int, flag: str = "") -> float:
            model.script = steps(bash(f"{curl}/{megabytes} {flag}"))
            session = product.session(environment=environment)
            # The stream waits without polling, which would take a share of the processors.
            with product.api.sessions.events.stream(session.id) as events:
                session.tell()
                next(event for event in events if event.type == "session.status_idle")
            return speed(session.results()[0], megabytes)

        proxied(1)
        before, size = peak_megabytes(product), options.megabytes
        rounds = [(direct(size), proxied(size), proxied(size, "--proxytunnel")) for _ in range(options.rounds)]
        medians = [statistics.median(speeds) for speeds in zip(*rounds, strict=True)]
        for name, median in zip(("direct", "proxied HTTP", "CONNECT, as for HTTPS"), medians, strict=True):
            print(f"{name:24}{median:7.0f} MB/s  {median / medians[0]:4.0%}")
        print(f"server's peak memory: {before:.1f} MB after 1 MB, {peak_megabytes(product):.1f} MB at the end")


if __name__ == "__main__":
    main()
