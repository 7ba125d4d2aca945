"""An argument of the wrong kind is named before anything is looked up or downloaded."""

import pytest

import workbench as wb


@pytest.mark.parametrize(("key", "value"), [("port", "8080"), ("timeout", "5"), ("progress", True)])
def test_an_argument_of_the_wrong_kind_is_named(tmp_path, key, value):
    with pytest.raises(wb.Error, match=f"{key}= takes"):
        wb.local_model(tmp_path / "none.gguf", **{key: value})
