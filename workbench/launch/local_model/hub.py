"""Downloading from Hugging Face. Its library brings the token, the mirror, the proxy and the retries."""

import errno
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub import errors
from huggingface_hub.file_download import http_get
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]  # Exported lazily.
from tqdm import tqdm  # type: ignore[import-untyped]

from gateway.model.errors import Error
from workbench.launch.local_model.gguf_file import sha256
from workbench.launch.local_model.steps import Steps, megabytes


@dataclass(frozen=True)
class File:
    url: str
    size: int
    sha256: str | None
    path: Path
    """Where it goes."""

    @property
    def missing_bytes(self) -> int:
        return self.size - (self.path.stat().st_size if self.path.exists() else 0)


class Repository:
    """As it is now. Every file comes from one commit."""

    def __init__(self, name: str, steps: Steps) -> None:
        self._name, self._steps = name, steps
        steps.report(f"Looking up {name}")
        with self._explained():
            info = huggingface_hub.model_info(name, timeout=60)
        self.commit = str(info.sha)
        self.names = [each.rfilename for each in info.siblings or ()]

    def files(self, names: Sequence[str], folder: Path) -> list[File]:
        found = []
        for name in names:
            url = huggingface_hub.hf_hub_url(self._name, name, revision=self.commit)
            with self._explained():
                about = huggingface_hub.get_hf_file_metadata(url)
            if about.size is None:
                raise Error(f"Hugging Face did not give the size of {name} in {self._name}. Try again.")
            digest = about.etag if re.fullmatch("[0-9a-f]{64}", about.etag or "") else None
            found.append(File(url, about.size, digest, folder / Path(name).name))
        return found

    def download(self, files: Sequence[File], *, quietly: bool = False) -> None:
        """Goes on from what is there. `hf_hub_download` would start each file again."""
        total, missing = sum(file.size for file in files), sum(file.missing_bytes for file in files)
        if missing and not quietly:
            rest = "" if missing == total else f"the last {megabytes(missing)} of "
            self._steps.report(f"Downloading {self._name}, once: {rest}{megabytes(total)}")
        advance = self._steps.meter(f"Downloading {self._name}", 0 if quietly else total, total - missing)

        class Bar(tqdm):  # type: ignore[misc]
            def __init__(self, **ignored: Any) -> None:
                super().__init__(disable=True)

            def update(self, n: int = 1) -> None:
                advance(n)

        for file in files:
            file.path.parent.mkdir(parents=True, exist_ok=True)
            if file.missing_bytes < 0:
                file.path.unlink()
            with file.path.open("ab") as content, self._explained():
                http_get(
                    file.url,
                    content,
                    resume_size=content.tell(),
                    headers=build_hf_headers(),
                    expected_size=file.size,
                    tqdm_class=Bar,
                )
            if file.sha256 and sha256(file.path) != file.sha256:
                file.path.unlink()
                raise Error(f"{file.path.name} of {self._name} arrived damaged, and was deleted. Try again.")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Error:
            raise
        except errors.HfHubHTTPError as error:
            status = error.response.status_code
            advice = "Try again later."
            if isinstance(error, errors.GatedRepoError):
                advice = "Accept its terms on its page, and set HF_TOKEN."
            elif status in (401, 403, 404):
                advice = "Check the name, or the path if you meant one. A private model needs HF_TOKEN."
            raise Error(f"Hugging Face did not give {self._name} (HTTP {status}). {advice}") from None
        except Exception as error:  # The library lets its HTTP client's errors through.
            if isinstance(error, OSError) and error.errno == errno.ENOSPC:
                raise
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            raise Error(
                f"{self._name} could not be downloaded: {cause.rstrip('.')}. Check the network, or name a "
                "mirror in HF_ENDPOINT, and try again. A download goes on from where it stopped."
            ) from None
