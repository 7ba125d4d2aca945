"""The Studio without a browser: the commands that one sends, and the views that it gets."""

import json
import queue
import time

from workbench import bridge
from workbench.studio.command_loop import CommandLoop


class Browser:
    def __init__(self, project):
        self.views = {}
        """The JSON of each."""
        self.sent = []
        """The name of a view, each time that it was sent after the first."""
        self.closed = False
        self.loop = CommandLoop.open(project, self._subscribe)

    def _subscribe(self, views):
        self.views.update(views)
        return self._receive

    def _receive(self, views):
        self.views.update(views)
        self.sent += views

    def __getitem__(self, name):
        return json.loads(self.views[name])

    def ask(self, command, /, **arguments):
        """The answer, which holds a `value` or an `error`. The views are up to date by then."""
        answers = queue.SimpleQueue()
        self.loop.ask(command, arguments, answers.put)
        return answers.get(timeout=120)

    def do(self, command, /, **arguments):
        answer = self.ask(command, **arguments)
        assert "error" not in answer, answer
        return answer["value"]

    def type(self, panel, text, document="document"):
        shown = self[panel][document]
        return self.ask("shell.edit", key=shown["key"], text=text, base=shown["base"]).get("value")

    def until(self, condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline, (self["jobs"], self["problems"])
            time.sleep(0.02)

    def outcomes(self):
        self.until(lambda: all(each["current"] for each in self["trace"]["cases"]))
        return {each["name"]: each["outcome"] for each in self["trace"]["cases"]}

    def finish(self, job):
        self.until(lambda: not self["jobs"].get(job, {}).get("busy"))
        return self["jobs"].get(job)

    def outdated_views(self):
        """Those that differ when made from nothing, because they read state that is not tracked."""

        async def compare():
            self.loop.workspace.disk.look_again()
            self.loop.refresh()
            views = () if self.closed or self["problems"] else self.loop.views.items()
            return [name for name, view in views if _made_afresh(view) != self[name]]

        return bridge.wait(compare())

    def close(self):
        self.closed = True
        self.loop.close()


def _made_afresh(view):
    panel, [method] = view.func.__self__, view.args
    return json.loads(json.dumps(method(panel), default=str))
