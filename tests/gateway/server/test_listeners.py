import pytest

from gateway.model.errors import Error
from gateway.server.listeners import Address


@pytest.mark.parametrize(
    ("text", "shown"),
    [("8080", "127.0.0.1:8080"), (":0", "127.0.0.1:0"), ("[::1]:1", "[::1]:1"), (" box.lan:2", "box.lan:2")],
)
def test_addresses(text, shown):
    assert str(Address.parse(text)) == shown
    assert Address.parse(text).is_named == ("box" in text)


@pytest.mark.parametrize("text", ["", "localhost", "http://localhost:1", "box:65536", "::1:80", "box:-1"])
def test_what_is_no_address(text):
    with pytest.raises(Error, match="host:port"):
        Address.parse(text)
