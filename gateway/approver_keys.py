"""Who may answer approvals. A gateway is told only the hash of each key, so nothing on it gives one away."""

import re
import secrets
from collections.abc import Iterable
from hashlib import sha256

from gateway.model.errors import Error

KEY_HEADER = "X-Approver-Key"
NOTEBOOK = "notebook"
"""The approver of a gateway that a notebook has launched."""
HOW_TO_ADD = (
    "Its operator adds one by running `workbench approvals new-key NAME`, "
    "and starting the gateway with the --approver flag that it prints."
)
NO_APPROVER = f"This gateway has no approver. {HOW_TO_ADD}"
UNKNOWN_KEY = (
    "This gateway has no approver with that key. Give the key that starts with `wb-approver-`, "
    f"and not its hash or a token. If you did, the gateway has not been told of you. {HOW_TO_ADD}"
)
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}")


def new_key() -> str:
    """Too long to guess, so a quick hash of it is safe to publish."""
    return f"wb-approver-{secrets.token_hex(32)}"


def declaration(name: str, key: str) -> str:
    """What a gateway is told of an approver."""
    if not _NAME.fullmatch(name):
        raise Error("An approver's name is 1 to 64 letters, digits and '_.@-', and starts with no sign.")
    return f"{name}={_hash(key)}"


def _hash(key: str) -> str:
    return "sha256:" + sha256(key.strip().encode(errors="replace")).hexdigest()


class Approvers:
    def __init__(self, declarations: Iterable[str] = ()) -> None:
        """Raises Error, which quotes no value: it may be a key that was pasted by mistake."""
        self._names: dict[str, str] = {}
        for number, each in enumerate(" ".join(declarations).replace(",", " ").split(), 1):
            name, _, hashed = each.partition("=")
            if not (_NAME.fullmatch(name) and re.fullmatch("sha256:[0-9a-f]{64}", hashed)) or hashed == _hash(
                ""
            ):
                raise Error(
                    f"--approver: number {number} is not NAME=sha256:HASH, "
                    "as `workbench approvals new-key NAME` prints it. Never give a gateway the key itself."
                )
            if (first := self._names.setdefault(hashed, name)) != name:
                raise Error(
                    f"--approver: '{name}' has the same key as '{first}'. Give each a key of their own."
                )

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(self._names.values()))

    def named_by(self, key: str) -> str | None:
        return self._names.get(_hash(key))
