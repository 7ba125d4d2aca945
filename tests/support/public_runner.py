"""An action run through wasmtime-py's public classes: the yardstick for our runner's results and speed.

It is written as a careful user of that library would: compiled and linked once, a fresh store per call.
"""

import wasmtime
from wasmtime import component

from gateway.model.action import ProcessorLimits
from gateway.wasm.engine import CODE_SETTINGS


def _record(**fields):
    record = component.Record()
    vars(record).update({name.replace("_", "-"): value for name, value in fields.items()})
    return record


def _tool(entry):
    return entry and _record(
        name=entry.name,
        description=entry.description,
        uri=entry.address,
        tool_type="mcp-forward",
        namespace=entry.namespace,
    )


class PublicRunner:
    """Copies always succeed if the tool exists, and are not read back."""

    def __init__(self, wasm, wasi=False):
        config = wasmtime.Config()
        for name, value in CODE_SETTINGS.items():
            setattr(config, name, value)
        self.engine = wasmtime.Engine(config)
        self.component = component.Component(self.engine, wasm)
        self.export = self.component.get_export_index("evaluate")
        self.linker = component.Linker(self.engine)
        self._has_wasi = wasi
        if wasi:
            self.linker.add_wasip2()
        with self.linker.root() as root:
            for interface, functions in self._answers().items():
                with root.add_instance(f"wanaku:evaluator/{interface}") as instance:
                    for name, answer in functions.items():
                        instance.add_func(name, self._recording(f"{interface}.{name}", answer))

    def run(self, given, limits=None):
        """Each host call with its arguments, and the fuel used."""
        self.given, self.calls, limits = given, [], limits or ProcessorLimits()
        context = _record(
            method=given.method,
            namespace=given.namespace,
            tool_name=given.tool_name,
            arguments=list(given.arguments.items()),
            llm_result=given.llm_result,
            conversation_id=given.conversation_id,
        )
        with wasmtime.Store(self.engine) as store:
            if self._has_wasi:
                store.set_wasi(wasmtime.WasiConfig())
            store.set_fuel(limits.fuel)
            store.set_limits(memory_size=limits.memory_bytes)
            store.set_epoch_deadline(1)
            self.linker.instantiate(store, self.component).get_func(store, self.export)(store, context)
            return self.calls, limits.fuel - store.get_fuel()

    def _recording(self, function, answer):
        def call(_store, *arguments):
            self.calls.append((function, arguments))
            return answer and answer(*arguments)

        return call

    def _answers(self):
        def catalog():
            return self.given.world.catalog

        def history(conversation_id):
            messages = self.given.world.conversation(conversation_id).messages
            return [_record(**message._asdict()) for message in messages]

        def verify(raw):
            problem = self.given.verify(raw)
            return component.Variant("ok", raw) if problem is None else component.Variant("err", problem)

        responses = ["pass", "block", "reject-malformed", "warn", "filter-tools", "set-metadata"]
        return {
            "registry": {
                "list-tools": lambda: [_tool(entry) for entry in catalog() if entry.kind == "tool"],
                "list-tools-in-namespace": lambda name: list(map(_tool, catalog().listed("tool", name))),
                "get-tool": lambda name: _tool(catalog().find_tool(name)),
                "copy-tool-to-namespace": lambda name, _: catalog().find_tool(name) is not None,
            },
            "conversation": {"get-history": history},
            "response": dict.fromkeys(responses),
            "validation": {"verify-llm-result": verify},
            "log": dict.fromkeys(["info", "warn", "error"]),
        }
