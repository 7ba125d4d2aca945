from unittest.mock import AsyncMock, Mock

import pytest

from gateway.redaction import Redactor
from workbench.launch.edits import Edits
from workbench.launch.hold import holding_reloads


@pytest.mark.parametrize("asked", [True, False])
async def test_an_edit_typed_during_the_gateways_build_is_not_applied(tmp_path, monkeypatch, asked):
    async def build_while_someone_types():
        with holding_reloads(tmp_path):
            pass

    edits, service = Edits(tmp_path / "wanaku.yaml"), Mock(redactor=Redactor(), reload=AsyncMock())
    monkeypatch.setattr(edits, "build", build_while_someone_types)
    [problem] = (await edits.apply(service, asked=asked)).problems
    assert "edited in the Studio" in problem and edits.held
    service.reload.assert_not_called()
