"""The `passthrough` engine: the request itself, for an action that needs no outside opinion."""

from dataclasses import fields

from gateway.engines.base import Engine, Query
from gateway.engines.outbound import Outbound
from gateway.model import jsontext
from gateway.model.conversation import Interaction

_RECORD_KEYS = [field.name for field in fields(Interaction)]


class Passthrough(Engine):
    external = False

    async def answer(self, query: Query, outbound: Outbound) -> str:
        records = [
            {key: getattr(record, key) for key in _RECORD_KEYS} for record in query.conversation().records
        ]
        return jsontext.dumps(query.context() | {"history": records})
