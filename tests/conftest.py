import os
from pathlib import Path

import platformdirs
import pytest
from hypothesis import settings

from tests.support.real_model import real_model  # noqa: F401 - a fixture

# Not the user's own cache, yet kept between runs: toolchains take minutes to install.
os.environ.setdefault("WORKBENCH_CACHE", platformdirs.user_cache_dir("evaluator-workbench-tests"))

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """Wanaku's documentation and the public data sets, which are not part of this repository."""
    if not (folder := os.environ.get("WORKBENCH_SHARED")):
        pytest.skip("WORKBENCH_SHARED is not set")
    return Path(folder).resolve(strict=True)
