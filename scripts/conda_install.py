"""Installs conda-forge packages on a machine that has no conda: conda_install.py PREFIX PACKAGE..."""

import asyncio
import os
import sys

from rattler import VirtualPackage, install, solve


async def main(prefix: str, *packages: str) -> None:
    records = await solve(["conda-forge"], packages, virtual_packages=VirtualPackage.detect())
    await install(records, target_prefix=prefix)


asyncio.run(main(*sys.argv[1:]))
# Rattler's threads outlive the call, and can crash an interpreter that is shutting down.
os._exit(0)
