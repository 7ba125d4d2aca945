"""The combinations that `Project.compare` tries, each as a change that is never written."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

from gateway.model.errors import Error
from workbench.compiled import CompiledProject, compile_project
from workbench.project.files import ProjectFiles

MOST_VARIANTS = 100

Choices = Mapping[str, Any] | Sequence[Any]


async def compile_variants(
    files: ProjectFiles,
    name: str | None,
    prompts: Choices = (),
    connections: Choices = (),
    actions: Choices = (),
) -> dict[str, CompiledProject]:
    """All at once, so that a mistake in the last does not come to light after paying for the rest."""
    evaluators = files.evaluators
    if name is None and len(evaluators) != 1:
        raise Error(f"Say which evaluator to vary: {', '.join(evaluators) or 'the project has none'}.")
    gate = evaluators[name or next(iter(evaluators))]
    given = {"prompt": prompts, "connection": connections, "action": actions}
    axes = {key: _labelled(key, choices) for key, choices in given.items() if choices}
    if not axes:
        raise Error("Give prompts=, connections= or actions= to compare.")
    changes = {}
    for combination in product(*(axis.items() for axis in axes.values())):
        labels, values = zip(*combination, strict=True)
        changes[" / ".join(labels)] = gate.change(**dict(zip(axes, values, strict=True)))
        if len(changes) > MOST_VARIANTS:
            raise Error(f"That makes more than {MOST_VARIANTS} variants. Compare fewer at a time.")
    return {label: await compile_project(files, change) for label, change in changes.items()}


def _labelled(key: str, choices: Choices) -> dict[str, Any]:
    if isinstance(choices, Mapping):
        return {str(label): value for label, value in choices.items()}
    if isinstance(choices, str) or not isinstance(choices, Sequence):
        raise Error(f"{key}s= takes a list, or a dict by label.")
    if key == "prompt":
        return {f"prompt {number}": prompt for number, prompt in enumerate(choices, 1)}
    return {str(getattr(choice, "name", choice)): choice for choice in choices}
