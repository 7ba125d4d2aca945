"""A seeded random walk over the Studio's commands, with outside edits and kernel restarts.

moves   what a person may do next, each with the things that the Studio showed it would change
rules   what must hold after every move
"""

import random
from collections import Counter

import workbench as wb
from tests.support.studio import Browser
from tests.support.walk import moves, rules
from workbench import bridge


class Walk:
    def __init__(self, folder, seed):
        self.random = random.Random(seed)
        self.root = wb.Project.create(folder / "gate").root
        self.scratch = folder / "copy"
        self.browser = Browser(self.project)
        self.typed = {}
        """By document, the mark in the text that was last typed there."""
        self.before_steps = {}
        """By step of the history, the files as they were before it."""
        self.done = Counter()
        """How often each command succeeded."""
        self.log = []
        self._marks = 0

    @property
    def project(self):
        """As another program sees it, with nothing remembered."""
        return wb.Project(self.root)

    def __getitem__(self, view):
        return self.browser[view]

    def pick(self, choices):
        if not (choices := list(choices)):
            raise moves.NotNow
        return self.random.choice(choices)

    def mark(self):
        self._marks += 1
        return f"mark{self._marks}x"

    def ask(self, command, /, **arguments):
        """A refusal is fine. A crash is not."""
        answer = self.browser.ask(command, **arguments)
        self.log.append(f"  {command} {str(arguments)[:200]} {answer.get('error', '')}")
        assert "Unexpected" not in answer.get("error", "") and "no command" not in answer.get("error", "")
        self.done[command] += "error" not in answer
        return answer

    def settle(self):
        """Until the Studio has looked at the files, and has ended the work that this started."""

        async def is_idle():
            self.browser.loop.workspace.disk.look_again()
            self.browser.loop.refresh()
            return not self.browser.loop.workspace.jobs.busy()

        self.browser.until(lambda: bridge.wait(is_idle()))

    def go(self, count, available=moves.ALL):
        try:
            for _ in range(count):
                self._move(self.random.choices(list(available), list(available.values()))[0])
        except Exception as error:
            error.add_note("\n".join(self.log[-14:]))
            raise
        finally:
            self.browser.close()
            if gateway := moves.running(self.root):
                gateway.close()
        return self.done

    def _move(self, move):
        self.log.append(move.__name__)
        before = rules.Moment(self)
        try:
            may_change = move(self)
        except moves.NotNow:
            return
        self.settle()
        after = rules.Moment(self)
        if may_change is moves.OUTSIDE:
            rules.forget_what_was_overwritten(self)
        else:
            rules.nothing_is_lost_beyond_undo(self, before, after)
            rules.only_what_was_shown_has_changed(before, after, may_change)
        rules.what_shows_as_current_is_true(self)
