"""Runs schemathesis against a server of its own. With `--postgres` it is a node of a cluster, and
all other arguments go to `schemathesis run`.

Generated requests name hosts, so the server, its mocks and the fuzzer all run in a network that has only loopback.
"""

from __future__ import annotations

import argparse
import fcntl
import os
import re
import socket
import struct
import sys
import tempfile
from contextlib import ExitStack, chdir, closing
from pathlib import Path
from typing import Any

import schemathesis
from schemathesis.cli import schemathesis as command

from rig import Model, Product
from rig.cluster import Postgres
from rig.guide import Guide
from rig.services import Host

GET_FLAGS, SET_FLAGS, IS_UP, INTERFACE = 0x8913, 0x8914, 1, struct.Struct("16sH22x")


def leave_the_network() -> None:
    """Returns only in a namespace in which no interface was up, with loopback up."""
    with socket.socket() as control:
        for _, name in socket.if_nameindex():
            _, flags = INTERFACE.unpack(fcntl.ioctl(control, GET_FLAGS, INTERFACE.pack(name.encode(), 0)))
            if flags & IS_UP:
                os.execvp("unshare", ["unshare", "--map-root-user", "--net", sys.executable, *sys.argv])
        fcntl.ioctl(control, SET_FLAGS, INTERFACE.pack(b"lo", IS_UP))


def fuzz(product: Product, url: str, arguments: list[str]) -> int:
    guide = Guide(product, url)
    schemathesis.serializer.alias("application/jsonl", "application/octet-stream")

    @schemathesis.hook
    def before_call(context: Any, case: Any, **options: Any) -> None:
        guide.steer(case)

    @schemathesis.check
    def fits_the_description(context: Any, response: Any, case: Any) -> None:
        guide.check(response)

    words = ["run", f"{product.url}/openapi.json", "--header", f"x-api-key: {product.key}"]
    words += ["--checks", "not_a_server_error,fits_the_description", "--suppress-health-check", "all"]
    words += ["--warnings", "off", "--generation-database", "none", "--request-timeout", "60", *arguments]
    status = 0
    try:
        command.main(words)
    except SystemExit as stop:
        status = int(stop.code or 0)
    print(f"Statuses: {dict(sorted(guide.statuses.items()))}")
    print(f"Answered with 200: {len(guide.reached)} of {len(guide.description.operations)} operations")
    print(f"Never: {' '.join(sorted(guide.description.operations.keys() - guide.reached))}")
    return status


def main() -> int:
    leave_the_network()
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--postgres", action="store_true")
    options, arguments = parser.parse_known_args()
    with ExitStack() as stack:
        root, env = Path(stack.enter_context(tempfile.TemporaryDirectory())), {}
        model, host = stack.enter_context(closing(Model())), stack.enter_context(Host())
        if options.postgres:
            database = stack.enter_context(closing(Postgres("fsync=off"))).new_database()
            env = {"REINSMAN_DATABASE_URL": database, "REINSMAN_BLOB_URL": f"file://{root}/blobs"}
        with closing(Product(model, root, env=env)) as product, chdir(root):
            status = fuzz(product, host.url, arguments)
        # What a request set off may fail after it has been answered.
        panics = re.findall(r".*panicked.*\n.*", (root / "server.log").read_text(errors="replace"))
        print(*panics, *(f"The model refused a prompt: {why}" for why in set(model.refused)), sep="\n")
        return status or bool(panics or model.refused)


if __name__ == "__main__":
    sys.exit(main())
