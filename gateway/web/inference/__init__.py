"""The inference proxy: it stands before a model server and records conversations for the evaluators.

Bytes pass through as they come, apart from the end of a reply, which is held until the reply is
recorded. So a tool call that a reply asks for is always judged with that reply in its history.
"""

from gateway.web.inference.proxy import InferenceProxy

__all__ = ["InferenceProxy"]
