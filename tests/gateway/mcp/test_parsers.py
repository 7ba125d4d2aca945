import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp.shared import inbound as sdk

from gateway.mcp import headers
from gateway.mcp.protocol import RpcError
from gateway.mcp.server.directory import Directory
from gateway.mcp.sse import EventParser
from gateway.model.catalog import Catalog, Entry
from gateway.model.uri import fits

lines = st.text("ab:{} é\u2028", min_size=1).map(lambda text: f"<{text}>")


@given(
    st.lists(st.lists(lines, min_size=1, max_size=3)),
    st.sampled_from(["\n", "\r", "\r\n"]),
    st.integers(1, 9),
)
def test_events_are_the_same_however_the_stream_is_cut(events, newline, size):
    text = "\ufeffdata:\n\n" + "".join(
        f": comment\nid: {number}\n" + "".join(f"data: {line}\n" for line in event) + "\n"
        for number, event in enumerate(events)
    )
    stream = (text + "id: unfinished\ndata: unfinished\n").replace("\n", newline).encode()
    parser = EventParser()
    found = [
        data for start in range(0, len(stream), size) for data in parser.feed(stream[start : start + size])
    ]
    assert found == ["\n".join(event).encode() for event in events]
    assert parser.last_id == (str(len(events) - 1) if events else None)


@given(st.text() | st.sampled_from(["=?base64?YQ==?=", " a", "a\r\nb: c"]))
def test_header_values_are_encoded_as_the_sdk_does(text):
    encoded = headers.encode_value(text)
    assert encoded == sdk.encode_header_value(text)
    assert headers.decode_value(encoded) == text


SCHEMA = {
    "properties": {
        "region": {"type": "string", "x-mcp-header": "Region"},
        "options": {"properties": {"retries": {"type": "integer", "x-mcp-header": "Retries"}}},
        "dry": {"type": "boolean", "x-mcp-header": "Dry"},
    }
}
arguments = st.fixed_dictionaries(
    {},
    optional={
        "region": st.none() | st.text(max_size=3),
        "options": st.none() | st.fixed_dictionaries({"retries": st.integers()}),
        "dry": st.booleans(),
    },
)


@given(arguments, arguments)
def test_mirrored_arguments_are_made_and_checked_as_the_sdk_does(body, claimed):
    mirrors = headers.mirrors_of({"inputSchema": SCHEMA})
    sent = headers.mirrored(mirrors, claimed)
    expected = sdk.mcp_param_headers(sdk.x_mcp_header_map(SCHEMA), claimed)
    assert sent == {name.lower(): value for name, value in expected.items()}
    headers.check_mirrored(sent, mirrors, claimed)
    if sdk.validate_mcp_param_headers(SCHEMA, body, sent):
        with pytest.raises(RpcError):
            headers.check_mirrored(sent, mirrors, body)
    else:
        headers.check_mirrored(sent, mirrors, body)


@given(st.lists(st.text("ab", max_size=2), min_size=1, max_size=4), st.text("ab", max_size=7))
def test_a_template_fits_as_its_regular_expression_would(literals, uri):
    assert fits(literals, uri) == bool(re.fullmatch(".*".join(literals), uri))


def test_the_most_specific_resource_decides_even_if_it_is_disabled():
    def resource(key, forward, enabled=True):
        return Entry(
            "resource",
            {"name": key, "uriTemplate" if "{" in key else "uri": key},
            forward=forward,
            enabled=enabled,
        )

    entries = [resource("f://{+path}", "any"), resource("f://docs/{name}", "docs")]
    entries += [resource("f://keys/{name}", "keys", False), resource("f://docs/pay", "docs", False)]
    directory = Directory(Catalog(entries))
    assert directory.find("resource", "default", "f://a/b").forward == "any"
    assert directory.find("resource", "default", "f://docs/a").forward == "docs"
    for uri in ("f://keys/a", "f://docs/pay", "g://a"):
        with pytest.raises(RpcError, match="resource not found"):
            directory.find("resource", "default", uri)
