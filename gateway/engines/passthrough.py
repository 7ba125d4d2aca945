"""The `passthrough` engine: the request itself, for an action that needs no outside opinion."""

from msgspec import structs

from gateway.engines.base import Engine, Query
from gateway.engines.outbound import Outbound
from gateway.model import jsontext


class Passthrough(Engine):
    external = False

    async def answer(self, query: Query, outbound: Outbound) -> str:
        records = [structs.asdict(record) for record in query.conversation().records]
        return jsontext.dumps(query.context() | {"history": records})
