"""Every environment variable that the gateway and the workbench read, and `env:` references to others.

Each is read when it is needed, so a change in a notebook takes effect. This imports nothing heavy, because
the command line and the wheel's build hook use it.
"""

import os
from collections.abc import Iterable
from pathlib import Path

from gateway.model.errors import Error

# The command line gives these names to click, which reads each as the default of a flag.
APPROVERS = "WORKBENCH_APPROVERS"
HOST = "WORKBENCH_HOST"
LOG_LEVEL = "WORKBENCH_LOG_LEVEL"
MANAGEMENT_ADDRESS = "WANAKU_MGMT_LISTEN"
STATE = "WORKBENCH_STATE"
TOKEN = "WORKBENCH_TOKEN"

STATE_KEY = "WORKBENCH_STATE_KEY"
NO_DOWNLOADS = "WORKBENCH_NO_DOWNLOADS"
LOG_LEVELS = ("debug", "info", "warning", "error")

_RUST_LEVELS = {"trace": "debug", "debug": "debug", "info": "info", "warn": "warning", "error": "error"}
_WANAKU_LIMITS = {
    "concurrency": "WANAKU_EVALUATOR_PROCESSOR_CONCURRENCY",
    "fuel": "WANAKU_EVALUATOR_PROCESSOR_FUEL",
    "memory_bytes": "WANAKU_EVALUATOR_PROCESSOR_MEMORY_BYTES",
    "timeout_ms": "WANAKU_EVALUATOR_PROCESSOR_TIMEOUT_MS",
    "interactions": "WANAKU_INTERACTION_CAPACITY",
    "healthcheck_seconds": "WANAKU_FORWARD_HEALTHCHECK_INTERVAL",
}
_AUDIT = {
    "max_records": "WANAKU_AUDIT_MAX_RECORDS",
    "capture_payloads": "WANAKU_AUDIT_CAPTURE_PAYLOADS",
    "payload_max_bytes": "WANAKU_AUDIT_PAYLOAD_MAX_BYTES",
}


def referenced_name(text: str) -> str | None:
    """The name in `env:NAME`, or None if the text is a plain value."""
    return text.removeprefix("env:") if text.startswith("env:") else None


def referenced_value(name: str) -> str | None:
    """The value of a variable that the user named."""
    return os.environ.get(name)


def inherited(names: Iterable[str] | None = None) -> dict[str, str]:
    """For a child process: those of these variables that are set, or all of them."""
    return {name: os.environ[name] for name in (os.environ if names is None else names) if name in os.environ}


def limit_variable(key: str) -> str:
    return _WANAKU_LIMITS.get(key, f"WORKBENCH_{key.upper()}")


def limit_override(key: str) -> str | None:
    return os.environ.get(limit_variable(key))


def audit_overrides() -> list[tuple[str, str, str]]:
    """The key, the variable and its text, for each key of `audit` that a variable sets."""
    return [(key, name, text) for key, name in _AUDIT.items() if (text := os.environ.get(name, "").strip())]


def forward_headers() -> str | None:
    return os.environ.get("WANAKU_FORWARD_HEADERS")


def default_state(config: Path) -> str:
    """Beside the config, not in Wanaku's one folder for all: a project must not inherit another's rules."""
    backend = os.environ.get("WANAKU_PERSIST_BACKEND", "").strip().lower()
    if backend == "none":
        return backend
    if backend not in ("", "file"):
        raise Error(f"WANAKU_PERSIST_BACKEND is '{backend}'. Use 'file' or 'none', or --state for Valkey.")
    folder = os.environ.get("WANAKU_PERSIST_PATH") or config.parent / ".workbench/server"
    return str(Path(folder).expanduser().absolute())


def token() -> str | None:
    return os.environ.get(TOKEN, "").strip() or None


def state_key() -> str | None:
    return os.environ.get(STATE_KEY, "").strip() or None


def inference_upstream() -> str:
    return os.environ.get("WANAKU_INFERENCE_UPSTREAM") or "127.0.0.1:11434"


def inference_body_bytes() -> int:
    limit = os.environ.get("WANAKU_INTERCEPT_MAX_BODY_BYTES") or str(32 * 1024 * 1024)
    if not (limit.isdecimal() and int(limit)):
        raise Error("WANAKU_INTERCEPT_MAX_BODY_BYTES must be a whole number above zero.")
    return int(limit)


def captures_inference_payloads() -> bool:
    return (os.environ.get("WANAKU_INTERCEPT_CAPTURE_PAYLOADS") or "1").lower() in ("1", "true", "yes")


def log_level() -> str:
    """Unchecked. Wanaku's RUST_LOG is understood too, as in `wanaku_feature_evaluator=debug`."""
    parts = (part.rpartition("=") for part in os.environ.get("RUST_LOG", "").lower().split(","))
    asked = [_RUST_LEVELS.get(level.strip()) for target, _, level in parts if target[:6] in ("", "wanaku")]
    return os.environ.get(LOG_LEVEL) or next((level for level in LOG_LEVELS if level in asked), "info")


def cache_folder() -> str | None:
    return os.environ.get("WORKBENCH_CACHE")


def downloads_allowed() -> bool:
    return os.environ.get(NO_DOWNLOADS, "").strip().lower() in ("", "0", "false", "no", "off")


def conda_channel() -> str:
    return os.environ.get("WORKBENCH_CONDA_CHANNEL") or "conda-forge"


def names_authorities() -> bool:
    """OpenSSL reads these itself."""
    return bool(os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR"))


def search_path() -> str:
    return os.environ.get("PATH", "")


def jupyterhub_url() -> str | None:
    return os.environ.get("JUPYTERHUB_PUBLIC_URL")


def jupyterhub_prefix() -> str | None:
    return os.environ.get("JUPYTERHUB_SERVICE_PREFIX")
