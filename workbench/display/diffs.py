"""Two versions of a prompt, line by line."""

from difflib import unified_diff


def prompt_diff(old: str, new: str, context: int = 3) -> list[str]:
    """The lines of a unified diff, without the two that name files. There are none if nothing differs."""
    return list(unified_diff(old.splitlines(), new.splitlines(), n=context, lineterm=""))[2:]
