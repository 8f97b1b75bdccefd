"""A mock of S3 that is slow, cuts downloads off, or allows little. tests/test_cluster.py has a real server."""

import os
import threading
import time
from contextlib import closing
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from rig import Product

CONTENT = os.urandom(300_000)


class Bucket(BaseHTTPRequestHandler):
    """Like some vendors, it has no bulk delete."""

    def do_PUT(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        time.sleep(self.server.upload_seconds if len(body) == len(CONTENT) else 0)
        self.server.objects[self.path] = body
        self.answer(200)

    def do_DELETE(self):
        self.server.objects.pop(self.path, None)
        self.answer(204)

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        if self.path not in self.server.objects:
            return self.answer(404 if self.server.may_list else 403)
        whole = self.server.objects[self.path]
        if whole in self.server.denied:
            return self.answer(403)
        start = int(self.headers.get("range", "bytes=0-").removeprefix("bytes=").split("-")[0])
        ranged = {"content-range": f"bytes {start}-{len(whole) - 1}/{len(whole)}"} if "range" in self.headers else {}
        self.answer(206 if ranged else 200, len(whole) - start, **ranged)
        return self.wfile.write(whole[start:][: self.server.most_sent] if self.command == "GET" else b"")

    def answer(self, status, length=0, **headers):
        self.send_response(status)
        # Given no ETag, the client leaves every cut download to reinsman, as it does after three minutes anyway.
        headers |= {"etag": '"1"'} if self.command == "PUT" else {"last-modified": formatdate(usegmt=True)}
        for name, value in {**headers, "content-length": str(length)}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def bucket():
    with ThreadingHTTPServer(("127.0.0.1", 0), Bucket) as server:
        vars(server).update(objects={}, denied=[], may_list=True, most_sent=None, upload_seconds=0)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def product(model, tmp_path, bucket):
    url = f"http://127.0.0.1:{bucket.server_port}"
    env = {"AWS_ENDPOINT_URL": url, "AWS_METADATA_ENDPOINT": url, "REINSMAN_BLOB_URL": "s3://bucket/blobs"}
    env |= {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test"}
    with closing(Product(model, tmp_path, env=env)) as product:
        yield product


def back_up(product):
    """Downloads every blob."""
    return product.command("backup", str(product.root / "backup"))


def test_a_download_goes_on_for_as_long_as_it_gets_further(product, bucket):
    product.api.files.upload(file=("given", CONTENT))
    bucket.most_sent = 0
    assert "was cut off at 0 of 300000 bytes" in back_up(product).stderr
    bucket.most_sent = 10_000
    assert back_up(product).returncode == 0
    assert [blob.read_bytes() for blob in product.root.glob("backup/blobs/*")] == [CONTENT]


def test_an_upload_may_take_over_half_a_minute(product, bucket):
    bucket.upload_seconds = 31
    product.api.files.upload(file=("given", CONTENT), timeout=100)
    assert list(bucket.objects.values()) == [CONTENT]


@pytest.mark.parametrize("may_list", [True, False])
def test_a_missing_blob_is_no_outage_whether_or_not_the_bucket_may_be_listed(product, bucket, may_list):
    product.api.files.upload(file=("given", CONTENT))
    bucket.objects.clear()
    bucket.may_list = may_list
    assert "lacks 1 blobs" in back_up(product).stderr


def test_a_blob_that_may_not_be_read_is_not_taken_for_a_missing_one(product, bucket):
    product.api.files.upload(file=("given", CONTENT))
    bucket.denied.append(CONTENT)
    assert "403" in back_up(product).stderr


def test_a_profile_is_refused_by_name(product):
    del product.env["AWS_ACCESS_KEY_ID"], product.env["AWS_SECRET_ACCESS_KEY"]
    product.env["AWS_PROFILE"] = "work"
    assert "AWS_PROFILE" in back_up(product).stderr
