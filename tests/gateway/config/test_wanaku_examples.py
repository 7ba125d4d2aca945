"""Every YAML example in Wanaku's own documentation loads, once it is completed."""

import json
import re

import trustme

from gateway.config import Settings, read_config
from gateway.config.yamltext import read_yaml
from gateway.snapshot import compile_evaluators
from gateway.wasm import load_component
from tests.support.judging import PASSTHROUGH, bundled, evaluator

# A block starts at a bare `key:` and runs on through indented lines, blank ones and further keys.
BLOCK = re.compile(r"^[a-z_]+:(?: +#.*)?\n(?:(?: .*|[a-z_]+:|)\n)+", re.MULTILINE)
CONNECTIONS = {
    "llm_connections": [{"name": "local-llama", "model": "m", "url": "http://127.0.0.1:1"}],
    "opa_connections": [{"name": "local-policy", "url": "http://127.0.0.1:1"}],
}


def test_every_example_loads(shared, tmp_path, monkeypatch):
    monkeypatch.setenv("LLM_API_KEY", "supplied")
    monkeypatch.setenv("TYPESAFE_API_KEY", "supplied")
    trustme.CA().cert_pem.write_to_path(certificate := tmp_path / "ca.pem")
    component = load_component(bundled("safety_review"))

    examples = [
        block for page in sorted(shared.glob("spec/*.txt")) for block in BLOCK.findall(page.read_text())
    ]
    assert len(examples) == 13
    for example in examples:
        data = read_yaml(re.sub(r'"/\S+\.pem"', str(certificate), example)).data
        if data.keys() <= {"trigger", "processor"}:
            data = {"evaluators": [evaluator(PASSTHROUGH) | data]}
        config = read_config(json.dumps(CONNECTIONS | data))
        assert config.problems + config.connection_problems == [], example
        compiled = compile_evaluators(
            config.evaluators or (), config.connections, Settings(), lambda _: component
        )
        assert len(compiled) == len(data.get("evaluators", ()))
