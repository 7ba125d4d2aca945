import json
import subprocess
import sys

import jsonschema
import pytest

from gateway.config.file import SCHEMA
from gateway.config.yamltext import read_yaml
from workbench import Project
from workbench.project.scaffold import starters


def test_the_published_schema_is_current():
    made = subprocess.check_output([sys.executable, "-m", "tests.support.editor_schema"], text=True)
    assert SCHEMA.read_text() == made, "CONTRIBUTING.md says how to renew it"


@pytest.mark.parametrize("starter", starters())
def test_an_editor_accepts_each_starter_and_flags_a_typo_in_it(starter, tmp_path):
    root = Project.create(tmp_path, starter).root
    validator = jsonschema.Draft202012Validator(json.loads((root / SCHEMA.name).read_text()))
    text = (root / "wanaku.yaml").read_text()
    validator.validate(read_yaml(text).data)
    assert not validator.is_valid(read_yaml(text.replace("trigger:", "triger:")).data)
