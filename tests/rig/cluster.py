"""A real PostgreSQL, a real S3 server, and nodes that share them. All listen on loopback only."""

from __future__ import annotations

import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import httpx2
import psutil

from .model import Model
from .product import Product, free_port
from .session import wait_for

REPOSITORY = Path(__file__).parents[2]


class Postgres:
    def __init__(self, *settings: str) -> None:
        # A socket's path must be short.
        self.dir, self.port, self.settings = Path(tempfile.mkdtemp(prefix="pg")), free_port(), settings
        self.start()

    def start(self) -> None:
        command = [str(REPOSITORY / "scripts/postgres"), str(self.dir), "-h", "127.0.0.1", "-p", str(self.port)]
        with (self.dir / "log").open("ab") as log:
            self.process = psutil.Popen([*command, *(f"--{it}" for it in self.settings)], stdout=log, stderr=log)

        def is_ready() -> bool:
            assert self.process.poll() is None, (self.dir / "log").read_text()
            return subprocess.run(["pg_isready", "-qd", self.url("postgres")], check=False).returncode == 0

        wait_for(is_ready, "PostgreSQL", seconds=60, every=0.1)

    def crash(self) -> None:
        """No checkpoint is made, so the next start recovers from the write-ahead log."""
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait()

    def close(self) -> None:
        self.crash()
        shutil.rmtree(self.dir)

    def url(self, database: str) -> str:
        return f"postgres://postgres@127.0.0.1:{self.port}/{database}"

    def new_database(self) -> str:
        name = f"test_{os.urandom(4).hex()}"
        sql(self.url("postgres"), f"CREATE DATABASE {name}")
        return self.url(name)


def sql(url: str, statement: str) -> str:
    return subprocess.run(["psql", "-XAtc", statement, url], check=True, capture_output=True, text=True).stdout.strip()


class S3:
    """SeaweedFS, with one bucket."""

    def __init__(self) -> None:
        self.dir = Path(tempfile.mkdtemp(prefix="s3"))
        ports = {
            f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
        }
        keys = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test-secret"}
        self.env = {**keys, "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}", "AWS_REGION": "us-east-1"}
        self._folder = f"http://127.0.0.1:{ports['filer.port']}/buckets/bucket/"
        weed = shutil.which("weed") or str(REPOSITORY / "target/tools/seaweedfs/bin/weed")
        command = [
            *(weed, "server", f"-dir={self.dir}", "-ip=127.0.0.1", "-s3", "-s3.port.iceberg=0"),
            *("-master.volumeSizeLimitMB=256", "-volume.max=50", "-volume.minFreeSpace=0"),
            *(f"-{part}.localSocket={self.dir}/{part}.sock" for part in ("filer", "s3")),
            *(f"-{name}={port}" for name, port in ports.items()),
        ]
        with (self.dir / "log").open("ab") as log:
            self.process = psutil.Popen(command, env=keys, cwd=self.dir, stdout=log, stderr=log)
        make_bucket = [
            *("curl", "--silent", "--fail", "--noproxy", "*", "--request", "PUT", "--user", "test:test-secret"),
            *("--aws-sigv4", "aws:amz:us-east-1:s3", f"{self.env['AWS_ENDPOINT_URL']}/bucket"),
        ]

        def has_bucket() -> bool:
            assert self.process.poll() is None, (self.dir / "log").read_text()[-2000:]
            return subprocess.run(make_bucket, capture_output=True, check=False).returncode == 0

        try:
            wait_for(has_bucket, "SeaweedFS", seconds=60, every=0.2)
        except BaseException:
            self.close()
            raise

    def objects(self, url: str) -> list[str]:
        """The names of the blobs at an s3:// URL of this bucket."""
        listing = httpx2.get(self._folder + url.split("/")[-1] + "/?limit=10000", trust_env=False, verify=False)
        return sorted(set(re.findall(r"\b[0-9a-f]{32}\b", listing.text)))

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.dir)


class Cluster:
    """An empty database and an empty place for blobs."""

    def __init__(self, model: Model, root: Path, postgres: Postgres, s3: S3, lease: int = 2) -> None:
        self.model, self.root, self.lease = model, root, lease
        self.database_url, self.blob_url = postgres.new_database(), f"s3://bucket/{os.urandom(4).hex()}"
        self.env = {**s3.env, "REINSMAN_DATABASE_URL": self.database_url, "REINSMAN_BLOB_URL": self.blob_url}
        self.nodes: list[Product] = []

    def node(self, *flags: str) -> Product:
        root = self.root / f"node-{len(self.nodes)}"
        self.nodes.append(Product(self.model, root, "--lease-seconds", str(self.lease), *flags, env=self.env))
        return self.nodes[-1]

    def close(self) -> None:
        for node in self.nodes:
            node.close()
