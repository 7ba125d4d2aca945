import asyncio
import shutil

import pytest

from gateway.files import write_atomic
from gateway.watching import changes


async def noticed(edits):
    async with asyncio.timeout(30):
        await anext(edits)


async def test_a_file_is_followed_through_replacement_and_a_folder_that_comes_and_goes(tmp_path):
    file = tmp_path / "actions" / "gate" / "action.js"
    edits = changes(lambda: [file])
    await noticed(edits)
    for edit in (
        lambda: write_atomic(file, "made"),
        lambda: write_atomic(file, "replaced"),
        lambda: shutil.rmtree(tmp_path / "actions"),
        lambda: write_atomic(file, "made again"),
        lambda: file.write_text("in place"),
    ):
        edit()
        await noticed(edits)
    await edits.aclose()


async def test_a_busy_neighbour_neither_counts_nor_hides_an_edit(tmp_path):
    async def keep_logging():
        while True:
            (tmp_path / "gateway.log").write_text("line")
            await asyncio.sleep(0.005)

    logging = asyncio.create_task(keep_logging())
    edits = changes(lambda: [tmp_path / "wanaku.yaml"])
    await noticed(edits)
    (tmp_path / "wanaku.yaml").touch()
    await noticed(edits)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(anext(edits), 0.7)
    logging.cancel()
