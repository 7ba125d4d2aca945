import json
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.gate import Gate
from gateway.model.catalog import Entry
from gateway.state.registry import Registration, Slot
from gateway.state.registry_format import RegistryFormat
from gateway.state.revisions import KEPT, Revisions
from gateway.state.revisions_format import RevisionsFormat

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)
FORMAT = RevisionsFormat()
NEW = Revisions(lacks_policies=False)


def activating(revisions, *evaluators):
    gate = Gate(list(evaluators), {"a.wasm": "0" * 64}, {"rules": list(evaluators)}, {"default": {}})
    return revisions.activating(gate, "api", frozenset(["policy"]))


@given(st.lists(st.booleans(), max_size=130), VALUES)
def test_ids_never_repeat_and_no_rejection_pushes_out_a_revision_that_ran(accepted, value):
    revisions = NEW
    for is_accepted in accepted:
        revisions = (
            activating(revisions, value)
            if is_accepted
            else revisions.rejecting("evaluators", Gate([value]), "no")
        )
    ran, rejected = ([n for n, each in enumerate(accepted, 1) if each is wanted] for wanted in (True, False))
    assert [each.metadata.id for each in revisions.gates.all] == sorted(ran[-KEPT:] + rejected[-KEPT:])
    assert [each.metadata.id for each in revisions.gates.all if each.metadata.status == "active"] == ran[-1:]
    assert FORMAT.parse(FORMAT.dump(revisions)) == revisions


def test_what_arrived_at_the_limits_can_be_read_back():
    deep = json.loads("[" * 128 + "]" * 128)
    revisions = activating(NEW, deep, "\ud800", 10**30, Decimal("0.10000000000000000000001"))
    revisions = revisions.rejecting("policy", Gate(policy={}), "about \udc00")
    assert FORMAT.parse(FORMAT.dump(revisions)) == revisions


@given(VALUES, st.booleans())
def test_a_registry_comes_back_as_it_was_stored(value, enabled):
    def entry(kind, **definition):
        return Entry(
            kind, {"name": "n", "_meta": value, **definition}, "ops", "f", "http://h/mcp", {"a": "b"}
        )

    found = [
        entry("prompt"),
        entry("resource", uri="x:1"),
        entry("resource", uriTemplate="x:{a}"),
        entry("tool"),
    ]
    format = RegistryFormat()
    registry = format.empty.with_forward(Registration("f", "http://u:p@h/mcp", "ops", {"a": "b"}))
    registry = registry.discovering("f", found, {"serverName": "s"}).enabling(Slot.of(found[2]), enabled)
    assert format.parse(format.dump(registry)) == registry


def test_files_that_wanaku_wrote_are_read():
    metadata = {"id": 7, "created_at": "", "status": "active", "checksum": "c", "origin": "startup"}
    file = {"revisions": [{"metadata": metadata, "evaluators": []}], "active_id": 7, "next_id": 3}
    revisions = FORMAT.parse(json.dumps(file).encode())
    assert (revisions.gates.active.gate, revisions.gates.next_id, revisions.lacks_policies) == (
        Gate(),
        8,
        True,
    )

    tool = {
        "name": "t",
        "description": "d",
        "inputSchema": {},
        "uri": "u",
        "forwardId": "f",
        "enabled": False,
    }
    template = {"name": "r", "location": "x:{a}", "forwardId": "f", "labels": {"wanaku.is_template": "true"}}
    file = {"forwards": [{"name": "f", "address": "http://h"}], "tools": [tool], "resources": [template]}
    first, second = RegistryFormat().parse(json.dumps(file).encode()).entries(["f"])
    assert (first.definition, first.enabled) == ({"name": "t", "description": "d", "inputSchema": {}}, False)
    assert second.definition == {"name": "r", "uriTemplate": "x:{a}"}


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda file: file.update(active_id=9), "active revision, 9"),
        (lambda file: file["revisions"].append(file["revisions"][0]), "same id"),
        (lambda file: file["revisions"][0].pop("evaluators"), "no 'evaluators'"),
        (lambda file: file["workbench"]["components"].update({"1": {"a": "../b"}}), "components.1.a"),
    ],
)
def test_revisions_that_contradict_themselves_are_refused(damage, cause):
    file = json.loads(FORMAT.dump(activating(NEW)))
    damage(file)
    with pytest.raises(ValueError, match=cause):
        FORMAT.parse(json.dumps(file).encode())
