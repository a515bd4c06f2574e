"""Installs conda-forge packages where no conda client is at hand: conda_install.py CACHE PREFIX PACKAGE..."""

import asyncio
import os
import sys
from pathlib import Path

from rattler import Gateway, VirtualPackage, install, solve


async def main(cache: Path, prefix: str, packages: list[str]) -> None:
    records = await solve(
        ["conda-forge"],
        packages,
        gateway=Gateway(cache_dir=cache / "index"),
        virtual_packages=VirtualPackage.detect(),
    )
    await install(records, target_prefix=prefix, cache_dir=cache / "packages", show_progress=False)


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]), sys.argv[2], sys.argv[3:]))
    # The library's own threads can crash an interpreter that is shutting down.
    os._exit(0)
