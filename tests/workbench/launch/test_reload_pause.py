import pytest

from gateway.engines.http import HttpOutbound
from gateway.model.errors import Error
from workbench.launch.rebuilding import ProjectSources
from workbench.launch.reload_pause import pausing_reloads
from workbench.replies.local_opa import LocalOpa


async def test_an_edit_in_the_studio_waits_until_it_is_asked_for(tmp_path):
    sources = ProjectSources(tmp_path / "wanaku.yaml", LocalOpa(HttpOutbound()), for_notebook=True)
    with pausing_reloads(tmp_path):
        pass
    with pytest.raises(Error, match="edited in the Studio"):
        async with sources.rebuilt(asked=False):
            pass
    assert sources.paused
    async with sources.rebuilt(asked=True):
        pass
    assert not sources.paused
