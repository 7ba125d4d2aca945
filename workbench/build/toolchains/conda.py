"""Installing packages from conda-forge with py-rattler."""

from collections.abc import Sequence
from pathlib import Path

from rattler import Gateway, VirtualPackage, install, solve
from rattler.install import InstallerReporter

from gateway import environment
from gateway.files import cache_dir
from workbench.build.progress import Progress


class _Reporter(InstallerReporter):
    """Reports each tenth of the download."""

    def __init__(self, what: str, size: int, progress: Progress) -> None:
        self._what, self._size, self._progress = what, size, progress
        self._received: list[int] = []
        self._tenths = 0

    def on_download_start(self, cache_entry: int) -> int:
        self._received.append(0)
        return len(self._received) - 1

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self._received[download_idx] = progress
        received = sum(self._received)
        if (tenths := 10 * received // self._size) > self._tenths:
            self._tenths = tenths
            self._progress(f"Downloading {self._what}: {received / 1e6:.0f} of {self._size / 1e6:.0f} MB")


async def install_packages(
    specs: Sequence[str], staging: Path, target: Path, what: str, progress: Progress
) -> None:
    """Fill `staging` with an environment that will work once it is moved to `target`."""
    cache = cache_dir("conda")
    channel = environment.conda_channel()
    progress(f"Looking up {what}")
    records = await solve(
        [channel], specs, gateway=Gateway(cache / "index"), virtual_packages=VirtualPackage.detect()
    )
    size = sum(record.size or 0 for record in records) or 1
    progress(f"Installing {what}, once: {size / 1e6:.0f} MB to download, into {target}")
    await install(
        records,
        staging,
        alternative_target_prefix=target,
        cache_dir=cache / "packages",
        reporter=_Reporter(what, size, progress),  # type: ignore[abstract]  # The other events are ignored.
    )
