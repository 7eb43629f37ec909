"""Installs micromamba from conda-forge into the folder given as the argument."""

import asyncio
import sys

from rattler import VirtualPackage, install, solve


async def install_micromamba(folder: str) -> None:
    packages = await solve(["conda-forge"], ["micromamba"], virtual_packages=VirtualPackage.detect())
    await install(packages, folder, show_progress=False)


asyncio.run(install_micromamba(sys.argv[1]))
