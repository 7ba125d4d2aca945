"""Compiling a component's memory module apart, and the binary format that this rests on."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.wasm import ComponentError, assemble, inspect_component, load_component
from gateway.wasm.binary import HEADER_BYTES, read_sections, with_sections
from gateway.wasm.memory_module import MARKER, NAME, split
from tests.support.guests import call, guest

TYPE = '(core type (module (export "memory" (memory 1))))'
MODULE = '(memory (export "memory") 1) (data (i32.const 0) "mine")'
REST = "(core instance (instantiate 0))"


def component(*parts):
    return assemble(f"(component {' '.join(parts)})".encode())


def marked(binary):
    return with_sections(binary, [MARKER, *read_sections(binary)])


PLAIN = component(TYPE, f"(core module {MODULE})", REST)


def test_the_parts_are_what_the_text_format_gives():
    importing = component(TYPE, f'(import "{NAME}" (core module (type 0)))', REST)
    assert split(marked(PLAIN)) == (importing, assemble(f"(module {MODULE})".encode()))


@pytest.mark.parametrize(
    "binary",
    [
        PLAIN,
        marked(component(f"(core module {MODULE})", TYPE, REST)),
        marked(component()),
        marked(PLAIN)[:-1],
    ],
    ids=["unmarked", "in another order", "empty", "cut short"],
)
def test_any_other_component_stays_whole(binary):
    assert split(binary) == (binary, None)


def test_a_marked_component_is_described_as_it_is():
    found = inspect_component(marked(PLAIN))
    assert (found.imports, found.problems) == ({}, inspect_component(PLAIN).problems)


def test_a_component_that_itself_imports_the_name_is_not_given_a_module():
    importing, _ = split(marked(PLAIN))
    assert any(NAME in problem for problem in inspect_component(importing).problems)


@pytest.mark.parametrize("content", [b"", b"(module)", b"\0asm\1\0\0\0\xff", component()])
def test_a_damaged_module_is_refused(content):
    marker, kind, module, *rest = read_sections(marked(PLAIN))
    with pytest.raises(ComponentError, match="damaged or invalid"):
        load_component(with_sections(PLAIN, [marker, kind, module._replace(content=content), *rest]))


def test_a_component_that_is_written_again_still_loads():
    binary = guest(call("response.block", "long " * 5000))
    assert load_component(with_sections(binary, read_sections(binary))).core_instances == 2


@given(st.binary(max_size=40))
def test_any_bytes_after_the_marker_are_split_or_left(tail):
    binary = marked(component()) + tail
    rest, module = split(binary)
    assert rest == binary if module is None else rest[:HEADER_BYTES] == binary[:HEADER_BYTES]
