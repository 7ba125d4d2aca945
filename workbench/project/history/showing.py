"""The history for a reader. It holds whatever the files held, so all that is shown is redacted."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from difflib import unified_diff

from gateway.config import read_config
from gateway.config.file import CONFIG_NAME
from gateway.model.errors import Error
from gateway.redaction import Redactor
from workbench.project.history.change import MOST_WHOLE_BYTES, Change


def as_text(content: bytes) -> str:
    """With line endings as `read_text` gives them."""
    return content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").replace("\r", "\n")


def redacted(labels: Iterable[str], config: bytes | None) -> dict[str, str]:
    """A label may name a case, which may be named after a secret."""
    redactor = _redactor([config])
    return {label: redactor.name(label) for label in labels}


def diff(changes: list[Change], config_name: str, read: Callable[[str], bytes | None]) -> str:
    """`read` gives a file as it is now."""
    earlier = [text for each in changes if each.file == config_name for text in (each.before, each.after)]
    redactor = _redactor([read(config_name), *earlier])
    lines = []
    for change in changes:
        if change.size > 2 * MOST_WHOLE_BYTES:
            lines.append(f"{change.file}: {change.size:,} bytes of old and new text are too many to show.")
            continue
        texts = (change.before, change.after, None if change.start is None else read(change.file))
        # A case lists its own secrets, which no rule would find.
        if change.file.startswith("cases/") and any(b"secrets" in text.lower() for text in texts if text):
            lines.append(f"{change.file}: its cases may hold secrets, so the change is not shown.")
            continue
        before, after = (
            redactor.text(as_text(text or b"")).splitlines() for text in (change.before, change.after)
        )
        name = change.file if change.start is None else f"{change.file} (a part)"
        lines += list(unified_diff(before, after, name, name, lineterm="")) or [
            f"{name}: only a secret, a line ending or the file's existence changed."
        ]
    return "".join(f"{line}\n" for line in lines)


def _redactor(configs: list[bytes | None]) -> Redactor:
    redactor = Redactor()
    for content in filter(None, dict.fromkeys(configs)):
        with suppress(Error):
            redactor = Redactor.for_config(read_config(as_text(content), CONFIG_NAME)).joined(redactor)
    return redactor
