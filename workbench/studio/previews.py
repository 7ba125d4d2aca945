"""The project as it is being typed. An action that cannot run holds up only the cases that reach it."""

from collections.abc import Iterable
from dataclasses import dataclass

from workbench.api import Project
from workbench.build import BuildError, preview_component
from workbench.build.progress import Progress
from workbench.compiled import CompiledProject, compile_project
from workbench.project.actions import Action
from workbench.replies.faults import trapping_component
from workbench.studio.files import ActionState
from workbench.suite import CaseResult


@dataclass(frozen=True)
class Preview:
    compiled: CompiledProject
    unable: dict[Action, BuildError | None]
    """The actions that cannot run, each with its error. Rust has none: a keystroke starts no compiler."""

    def waits_for(self, result: CaseResult) -> Action | None:
        """The action that the case reached and that could not run, so that the result means nothing."""
        paths = {each.name: each.processor.path for each in self.compiled.config.evaluators or ()}
        for call in result.calls if self.unable else ():
            if not call.result:  # Its trace was not kept, so it may have reached any.
                return next(iter(self.unable))
            for trace in call.result.evaluation.traces:
                path = paths.get(trace.evaluator.name or "") if trace.action and trace.evaluator else None
                if action := next((each for each in self.unable if each.path == path), None):
                    return action
        return None


async def preview(project: Project, unbuilt: Iterable[ActionState], progress: Progress) -> Preview:
    components, unable = {}, dict[Action, BuildError | None]()
    for each in unbuilt:
        try:
            if each.source and each.source.language != "rust":
                components[each.action.path] = await preview_component(each.source, progress=progress)
            else:
                unable[each.action] = None
        except BuildError as error:
            unable[each.action] = error
    components |= {action.path: trapping_component() for action in unable}
    compiled = await compile_project(project, components=components, progress=progress)
    return Preview(compiled, unable)
