"""What componentize-py loads. The build writes `_action_settings`, whose SCRIPT is None for a previewer."""

import sys
from importlib import import_module
from typing import Any
from urllib.parse import quote

from wanaku import EvaluationContext, _runtime  # type: ignore[import-not-found]

settings = import_module("_action_settings")
preview_host: Any = None if settings.SCRIPT else import_module("wit_world.imports.host")
_runtime.prepare(settings.STANDARD_MODULES)

try:
    action = _runtime.load(settings.SCRIPT) if settings.SCRIPT else None
except _runtime.Failed as failure:
    # Encoded, so that the build can pick it out of whatever componentize-py prints around it.
    sys.stderr = sys.__stderr__
    raise RuntimeError(f"load-failure:{quote(str(failure), errors='replace')};") from None


class WitWorld:
    def evaluate(self, ctx: EvaluationContext) -> None:
        try:
            run = action or _runtime.load(preview_host.source())
        except _runtime.Failed as failure:
            _runtime.fail(str(failure))
        run(ctx)
