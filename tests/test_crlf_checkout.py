"""Git for Windows checks text out with CRLF by default. That changes nothing that a project has stored."""

import json
import subprocess
import tarfile
from pathlib import Path

import pytest
from click.testing import CliRunner

import workbench as wb
from tests.support.authoring import write
from tests.support.programs import need
from tests.support.released import RELEASE
from workbench.build import build
from workbench.build.record import is_current
from workbench.cli import main

ROOT = Path(__file__).parents[1]
TABLE = b'name,tool,arguments,expect\n"two\nlines",read-logs,"{""service"":\n""a""}",pass\n'


def git(*arguments, cwd):
    need("git")
    who = [
        "-c",
        "user.name=A",
        "-c",
        "user.email=a@example.com",
        "-c",
        "commit.gpgsign=false",
        "-c",
        "core.safecrlf=false",
    ]
    return subprocess.check_output(["git", *who, "-c", "core.autocrlf=true", *arguments], cwd=cwd)


def cloned(folder):
    for step in (("init", "-q"), ("add", "-A"), ("commit", "-qm", "All"), ("clone", "-q", ".", "../clone")):
        git(*step, cwd=folder)
    return folder.with_name("clone")


def run_cases(root, report, *flags):
    ran = CliRunner().invoke(main, ["test", str(root), "--json", str(report), *map(str, flags)])
    assert ran.exit_code in (0, 1) and report.exists(), ran.output
    return ran.exit_code, json.loads(report.read_bytes())


def as_crlf(file):
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))


@pytest.mark.parametrize("starter", ["argument-guard", "opa-policy", "support-desk"])
def test_components_recordings_the_baseline_and_the_gate_are_as_they_were(tmp_path, starter):
    root = wb.Project.create(tmp_path / "first", starter=starter).root
    (root / ".gitattributes").unlink()  # A project of release 0.1.0 has none.
    if starter == "argument-guard":
        (root / "cases/table.csv").write_bytes(TABLE)
    status, before = run_cases(root, tmp_path / "before.json")

    clone = cloned(root)
    assert b"\r\n" in (clone / "wanaku.yaml").read_bytes()
    built = [action for action in wb.Project(clone).actions.values() if action.component.exists()]
    assert built and not any(action.stale for action in built)
    _, after = run_cases(clone, tmp_path / "after.json")

    def essence(report):
        kinds = ("gate", "evaluator", "action", "rego")
        hashes = [item for item in report["tested"] if item["kind"] in kinds]
        return hashes, [[case[key] for key in ("name", "digest", "outcome")] for case in report["cases"]]

    assert essence(after) == essence(before)
    assert not {case["outcome"] for case in after["cases"]} & {"undetermined", "error"}
    assert run_cases(clone, tmp_path / "last.json", "--baseline", tmp_path / "before.json")[0] == status
    assert git("status", "--porcelain", cwd=clone) == b""


def test_a_new_project_is_checked_out_byte_for_byte(tmp_path):
    root = wb.Project.create(tmp_path / "first").root
    assert (cloned(root) / "wanaku.yaml").read_bytes() == (root / "wanaku.yaml").read_bytes()


def test_this_repository_is_checked_out_with_lf():
    if not (ROOT / ".git").exists():
        pytest.skip("Needs a git checkout.")
    for name in ("run", "wit/evaluator.wit"):
        assert b"\r" not in git("cat-file", "--filters", f"HEAD:{name}", cwd=ROOT)


async def test_code_may_change_its_line_endings_either_way_but_data_only_as_git_does(tmp_path):
    code = "import note from './note.txt';\nexport function evaluate() { console.log(note); }\n"
    source, output = (
        write(tmp_path / "action", {"action.js": code, "note.txt": "a\nb\n"}),
        tmp_path / "a.wasm",
    )
    note = source.path / "note.txt"
    source.entry.write_bytes(code.replace("\n", "\r\n").encode())
    note.write_bytes(b"a\r\nb\r\n")
    await build(source, output)

    source.entry.write_bytes(code.encode())
    assert is_current(source, output)
    note.write_bytes(b"a\nb\n")
    assert not is_current(source, output), "the component holds the text with its CRs"
    await build(source, output)
    as_crlf(note)
    assert is_current(source, output)
    source.entry.write_bytes(code.replace("note)", "note, 1)").encode())
    assert not is_current(source, output)


def test_what_the_release_built_from_lf_or_from_crlf_stays_current(tmp_path):
    project = wb.Project.create(tmp_path)
    with tarfile.open(RELEASE / "built-actions.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    as_crlf(source := tmp_path / "actions/fixed/action.js")
    assert not project.actions["fixed"].stale

    record = tmp_path / "actions/dist/fixed_action.build.json"
    as_the_release_hashes_it = "9a6c358b47331bb7728feee670f1b9f7b9b6aa921e34780a8b8609b2ee710cb4"
    record.write_text(json.dumps(json.loads(record.read_bytes()) | {"source": as_the_release_hashes_it}))
    assert not project.actions["fixed"].stale
    source.write_bytes(source.read_bytes() + b"// More.\r\n")
    assert project.actions["fixed"].stale
