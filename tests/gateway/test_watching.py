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


async def test_a_folder_that_is_made_while_the_watch_settles_is_watched(tmp_path):
    folder = tmp_path / "a" / "b"
    asyncio.get_running_loop().call_later(0.02, lambda: folder.mkdir(parents=True))
    edits = changes(lambda: [folder])
    await noticed(edits)
    waiting = asyncio.create_task(noticed(edits))
    while (await asyncio.wait([waiting], timeout=0.5))[0]:
        waiting = asyncio.create_task(noticed(edits))
    (folder / "draft").touch()
    await waiting
    await edits.aclose()


async def test_every_link_on_the_way_to_a_file_is_followed(tmp_path):
    for version in ("v1", "v2"):
        write_atomic(tmp_path / "elsewhere" / version / "real.yaml", version)
    (tmp_path / "elsewhere" / "current").symlink_to("v1")
    (tmp_path / "project").mkdir()
    (file := tmp_path / "project" / "wanaku.yaml").symlink_to("../elsewhere/current/real.yaml")
    edits = changes(lambda: [file])
    await noticed(edits)
    (swapped := tmp_path / "next").symlink_to("v2")
    swapped.replace(tmp_path / "elsewhere" / "current")
    await noticed(edits)
    (tmp_path / "elsewhere" / "v2" / "real.yaml").write_text("edited")
    await noticed(edits)
    await edits.aclose()
