"""`wanaku.yaml` and `workbench.toml` as validated values.

A *section* is a strict model of one part of a file. Its *shape* is checked when it is parsed; what
needs the rest of the file, such as a connection's name, is checked by a `..._problems` function.
"""

from gateway.config.evaluators import EvaluatorDefinition, parse_evaluators
from gateway.config.file import Config, load_config, read_config
from gateway.config.policy import ActionPolicy, parse_policy
from gateway.config.settings import Settings, load_settings

__all__ = [
    "ActionPolicy",
    "Config",
    "EvaluatorDefinition",
    "Settings",
    "load_config",
    "load_settings",
    "parse_evaluators",
    "parse_policy",
    "read_config",
]
