"""Apart from `gateway.config`, so that finding a project does not load what validates one."""

CONFIG_NAME = "wanaku.yaml"
CATALOG_NAME = "tools.json"
