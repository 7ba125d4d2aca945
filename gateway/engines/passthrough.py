"""The `passthrough` engine: the request itself, for an action that needs no outside opinion."""

from msgspec import structs

from gateway.config import Settings
from gateway.engines.base import Engine, Query
from gateway.engines.outbound import Outbound
from gateway.model import jsontext
from gateway.model.conversation import Conversation, Interaction


class Passthrough(Engine):
    external = False

    def __init__(self, settings: Settings) -> None:
        self._as_wanaku = settings.target == "wanaku"

    async def answer(self, query: Query, outbound: Outbound) -> str:
        conversation = query.conversation()
        records = list(conversation.interactions())[::-1] if self._as_wanaku else _as_one_record(conversation)
        return jsontext.encode(query.context() | {"history": list(map(structs.asdict, records))}).decode()


def _as_one_record(conversation: Conversation) -> tuple[Interaction, ...]:
    """The whole conversation once, so that an action reads the same from a case as from a live agent."""
    if not (chat := conversation.chat):
        return ()
    reply = {"choices": [{"index": 0, "message": chat[-1]}]} if chat[-1]["role"] == "assistant" else None
    latest = next(iter(conversation.interactions()))
    return (structs.replace(latest, request_body={"messages": chat}, response_body=reply),)
