"""What a field of the Request form sends."""

import json

import pytest


@pytest.mark.parametrize(
    ("about", "typed", "sent"),
    [
        ({}, "1.10", "1.10"),
        ({"type": ["string", "number"]}, "1e3", "1e3"),
        ({}, '"quoted"', '"quoted"'),
        ({}, "1.5", 1.5),
        ({}, '{ "a": 1 }', {"a": 1}),
        ({"type": "number"}, "1.10", 1.1),
        ({"type": "string"}, "7", "7"),
    ],
)
def test_a_field_sends_what_was_typed(project, browse, about, typed, sent):
    project.catalog = [{"name": "install", "inputSchema": {"properties": {"version": about}}}]
    browser = browse(project)
    browser.do("request.set_argument", key="version", text=typed)
    assert json.loads(browser["request"]["document"]["text"]) == {"version": sent}
