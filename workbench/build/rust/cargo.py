"""Running cargo for WebAssembly, in the target folder that all actions share."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import workbench.build.processes as processes
import workbench.build.toolchains as toolchains
from gateway.environment import downloads_allowed
from gateway.files import cache_dir
from workbench.build.progress import Progress
from workbench.build.toolchains.programs import WASM_TARGET

# Part of the recipe. Raise it with any change to how cargo is run that changes what it builds.
REVISION = 1
# Link-time optimisation would discard the parts of std that only our panic hook calls.
PROFILE = ("profile.release.lto=false", "profile.release.strip=true", "profile.release.incremental=false")
FOR_WASM = ("--release", "--target", WASM_TARGET)


@dataclass(frozen=True, slots=True)
class Cargo:
    program: Path
    env: dict[str, str]
    progress: Progress

    @classmethod
    async def provide(cls, progress: Progress) -> "Cargo":
        program = await toolchains.provide("cargo", progress)
        env = toolchains.environment(program) | {
            "CARGO_TARGET_DIR": str(cache_dir("rust") / "target"),
            "CARGO_TERM_COLOR": "never",
        }
        for name in ("RUSTFLAGS", "CARGO_ENCODED_RUSTFLAGS"):
            env.pop(name, None)  # Meant for native builds, and either would displace ours.
        if not downloads_allowed():
            env["CARGO_NET_OFFLINE"] = "true"
        # Build scripts are linked for this machine, which may have no C compiler but conda-forge's.
        for linker in program.parent.glob("*-conda-linux-gnu-cc"):
            architecture = linker.name.partition("-")[0].upper()
            env[f"CARGO_TARGET_{architecture}_UNKNOWN_LINUX_GNU_LINKER"] = str(linker)
        return cls(program, env, progress)

    async def run(
        self, folder: Path, *arguments: str | Path, hide: Iterable[Path] = ()
    ) -> processes.Finished:
        """`hide` names more folders whose place on this machine must not show in the output."""
        home = Path(self.env.get("CARGO_HOME") or Path.home() / ".cargo")
        # The last match wins. A registry's folder is named after its host.
        prefixes = [f"{home}=cargo", *(f"{each}=crates" for each in sorted(home.glob("registry/src/*")))]
        prefixes += [f"{cache_dir('rust')}=cache", *(f"{each}={each.name}" for each in hide)]
        flags = json.dumps([f"--remap-path-prefix={prefix}" for prefix in prefixes], ensure_ascii=False)
        settings = [f"--config={each}" for each in (*PROFILE, f"target.{WASM_TARGET}.rustflags={flags}")]
        return await processes.run(
            self.program, *settings, *arguments, cwd=folder, env=self.env, on_stderr=self._report
        )

    async def rustc(self, folder: Path, *arguments: str | Path) -> processes.Finished:
        """Run in the crate's folder, where rustup may choose another version."""
        return await processes.run("rustc", *arguments, cwd=folder, env=self.env)

    def _report(self, line: str) -> None:
        if step := re.match(r"(Compiling|Downloading) \S+( v\S+)?", line):
            self.progress(step[0])


def messages(finished: processes.Finished, reason: str) -> list[dict[str, Any]]:
    """Those of one kind among the lines that `--message-format=json` prints."""
    lines = (json.loads(line) for line in finished.stdout.split("\n") if line.startswith('{"reason"'))
    return [message for message in lines if message["reason"] == reason]


def error_text(finished: processes.Finished) -> str:
    """What cargo said when it failed outside the compiler: a manifest, the network or the linker."""
    lines = finished.stderr.strip().splitlines()
    first = next((index for index, line in enumerate(lines) if line.startswith("error")), 0)
    text = "\n".join(line[:300] for line in lines[first : first + 12] if line.strip()).removeprefix("error: ")
    if "offline" in finished.stderr and not downloads_allowed():
        text += "\nWORKBENCH_NO_DOWNLOADS forbids fetching crates. Build once without it."
    return text
