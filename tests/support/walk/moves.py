"""What a person may do next. Each move returns the things that the Studio showed it would change."""

import json
import re
from contextlib import suppress

import workbench as wb
from tests.support.launches import rpc
from tests.support.studio import Browser
from workbench.build import template
from workbench.launch.launcher import running

OUTSIDE = object()
"""Returned by a move that another program makes."""
IN_THE_CONFIGURATION = [
    (each,)
    for each in ("order", "evaluator", "source", "comment", "action_policy", "governance", "llm_connections")
]
PASSES = 'import { pass } from "wanaku:evaluator/response";\nexport function evaluate() { pass(); }\n'
BROKEN = "export function evaluate( {"
# Few, so that their builds come from the cache.
SOURCES = [PASSES, BROKEN, template("js")]
TOOLS = ["read-logs", "run-query", "restart-database", "get-status"]
LABELS = ["pass", "warn", "block", "allow", ""]

ALL = {}
"""Each move, with its weight."""


class NotNow(Exception):
    """The Studio shows nothing to do it to."""


def move(weight):
    def add(function):
        ALL[function] = weight
        return function

    return add


def _shown(value):
    if not value:
        raise NotNow
    return value


def _chosen(walk):
    return _shown(walk["editing"]["chosen"])


def _type(walk, document, text, mark=None):
    """Typing over a text is the person's own way to be rid of it."""
    answer = walk.ask("shell.edit", key=document["key"], text=text, base=document["base"])
    walk.typed.pop(document["key"], None)
    if mark:
        walk.typed[document["key"]] = mark
    assert "error" in answer or answer["value"]["text"] == text, "The editor does not keep what was typed."


def _comments(*texts):
    return [("comment", each) for text in texts for each in re.findall(r"# .*", text or "")]


def _evaluator(walk, name):
    """With the comments that stand in it."""
    text = (walk.root / "wanaku.yaml").read_text()
    entry = re.search(rf"(^ *#.*\n)*^  - name: {re.escape(name)}\n(^(    .*)?\n)*", text, re.MULTILINE)
    return [("evaluator", name), ("source", name), *_comments(entry and entry[0])]


# Write


@move(5)
def type_a_prompt(walk):
    document, mark = _shown(_shown(walk["prompt"])["document"]), walk.mark()
    red = ", ".join(walk.random.sample(["restart", "read", "drop", "update"], 2))
    text = walk.pick([f"- green: get, select\n- red: {red}\n{mark}\n", f"{mark} \n- yellow: {red}", " "])
    _type(walk, document, text, mark if mark in text else None)
    return [("evaluator", _chosen(walk), "engine", "prompt")]


@move(4)
def type_a_schema(walk):
    document, mark = _shown(_shown(walk["schema"])["document"]), walk.mark()
    text = f"# {mark}\n" + walk.pick(["type: object\n", "type: array\n", "type: objekt\n", "type: [\n"])
    replaced = _in_file(walk, document)
    _type(walk, document, text, mark)
    return [("evaluator", _chosen(walk), "engine", "result_schema"), *_comments(text, replaced)]


@move(4)
def type_rules(walk):
    document, mark = _shown(walk["policy"])["document"], walk.mark()
    effect = walk.pick(["deny", "ask", "perhaps"])
    text = "- {id: all, effect: allow, selectors: {operation: tools/call}}\n"
    text += f"- id: one  # {mark}\n  effect: {effect}\n  selectors: {{tools: [{walk.pick(TOOLS)}]}}\n"
    replaced = _in_file(walk, document)
    _type(walk, document, text, mark)
    return [("action_policy",), *_comments(text, replaced)]


def _in_file(walk, document):
    """The text that typing replaces. An editor with a draft started from it."""
    kind, *owner = json.loads(document["key"])
    with suppress(wb.Error):
        project = walk.project
        at = ("evaluators", project.evaluators.position(*owner), "engine", "result_schema") if owner else ()
        return project.file.part(at if kind == "schema" else ("action_policy", "rules"))
    return ""


@move(2)
def settle_a_draft(walk):
    panel = walk.pick(["prompt", "schema", "policy"])
    document = _shown(_shown(walk[panel])["document"])
    _shown(not document["saved"])
    walk.ask("shell.resolve", key=document["key"], keep=walk.pick(["mine", "theirs"]))
    return [("action_policy",) if panel == "policy" else ("evaluator", _chosen(walk), "engine"), ("comment",)]


def _action(shown):
    """A new action is one that no file had, so the evaluators that share one are the only others."""
    name = shown["evaluator"]
    sharing = [("source", each) for each in (name, *shown["shared_with"])]
    return [("evaluator", name, "processor"), ("file", "actions", shown["name"]), *sharing]


@move(5)
def type_an_action(walk):
    shown = _shown(walk["action"])
    _type(walk, shown["document"], walk.pick(SOURCES) if shown["file"] == shown["files"][0] else "// Notes\n")
    return _action(shown)


@move(2)
def change_an_actions_files(walk):
    shown = _shown(walk["action"])
    command = walk.pick(["add_file", "remove_file", "open_file"])
    walk.ask(f"action.{command}", action=shown["name"], name=walk.pick(["notes.js", "action.js"]))
    return _action(shown)


@move(1)
def choose_a_language(walk):
    walk.ask("action.set_language", evaluator=_chosen(walk), language=walk.pick(["js", "ts"]))
    return []


@move(1)
def copy_or_build_an_action(walk):
    shown = _shown(walk["action"])
    if not shown["shared_with"]:
        walk.ask("action.build", evaluator=shown["evaluator"])
        return _action(shown)
    name, known = shown["evaluator"], set(walk.project.actions)
    walk.ask("action.copy", evaluator=name)
    made = [("file", "actions", each) for each in set(walk.project.actions) - known]
    return [("evaluator", name, "processor"), ("source", name), *made]


@move(3)
def choose(walk):
    walk.ask("shell.choose", name=walk.pick(walk["editing"]["names"]))
    walk.ask("trace.choose", name=walk.pick([None, *(row[0] for row in walk["rows"])]))
    return []


@move(3)
def add_an_evaluator(walk):
    if "error" in walk.ask("evaluator.add"):
        return []
    fresh = [walk["prompt"]["document"], walk["schema"]["document"], walk["compare"]["document"]]
    assert not any("mark" in each["text"] for each in fresh if each), "A new evaluator inherited a text."
    assert not walk["action"]["exists"], "A new evaluator opened on an action that was there."
    return [("order",), ("evaluator", _chosen(walk)), ("source", _chosen(walk))]


@move(2)
def rename_an_evaluator(walk):
    name, to = _chosen(walk), walk.pick(["gate-1", "gate-2", "strict", "safety-gate"])
    if "error" in walk.ask("evaluator.rename", name=name, to=to):
        return []
    walk.typed = {key.replace(f'"{name}"', f'"{to}"'): mark for key, mark in walk.typed.items()}
    return [("order",), *((kind, each) for kind in ("evaluator", "source") for each in (name, to))]


@move(3)
def change_an_evaluator(walk):
    name = _chosen(walk)
    key, values, place = walk.pick(
        [
            ("namespace", ["", "default", "ops"], ("trigger", "namespace")),
            ("tools", ["", "run-query", "read-*, get-*"], ("trigger", "tools")),
            ("on_pass", ["", "next"], ("on_pass",)),
            ("action", _shown(walk["evaluator"])["actions"], ("processor",)),
        ]
    )
    walk.ask("evaluator.update", name=name, key=key, value=walk.pick(values))
    return [("evaluator", name, *place), ("source", name)]


@move(2)
def change_an_engine(walk):
    name = _chosen(walk)
    before = _evaluator(walk, name)
    walk.ask("evaluator.set_engine", name=name, engine=walk.pick(["llm", "passthrough"]))
    # The comments of an engine come back with it.
    return [("evaluator", name, "engine"), *before[2:], *_evaluator(walk, name)[2:]]


@move(2)
def move_or_delete_an_evaluator(walk):
    name = _chosen(walk)
    if walk.pick([True, False]):
        walk.ask("evaluator.move", name=name, by=walk.pick([-1, 1]))
        return [("order",)]
    whole = _evaluator(walk, name)
    walk.ask("evaluator.delete", name=name)
    return [("order",), *whole]


@move(1)
def remove_a_schema(walk):
    name, document = _chosen(walk), _shown(_shown(walk["schema"])["document"])
    replaced = _in_file(walk, document)
    walk.ask("schema.remove", name=name)
    return [("evaluator", name, "engine", "result_schema"), *_comments(replaced)]


@move(2)
def change_the_policy(walk):
    shown = _shown(walk["policy"])
    if walk.pick([True, False]):
        replaced = "" if shown["document"]["saved"] else _in_file(walk, shown["document"])
        walk.ask("policy.add_rule", kind=walk.pick(shown["starts"]), tool=walk.pick(TOOLS))
        return [("action_policy",), *_comments(walk["policy"]["document"]["text"], replaced)]
    key, values = walk.pick([("on_failure", ["allow", "deny"]), ("mode", ["audit", "enforce"])])
    walk.ask("policy.set_posture", namespace=walk.pick(shown["postures"]), keys={key: walk.pick(values)})
    return [("governance",)]


@move(1)
def change_a_connection(walk):
    if walk.pick([True, False]):
        walk.ask(
            "connections.update", engine="llm", name="judge", fields={"concurrency": walk.pick(["", "2"])}
        )
    else:
        walk.ask("connections.remove", engine="llm", name="judge")
        return [("llm_connections",), ("comment",)]
    return [("llm_connections",)]


@move(4)
def undo_or_redo(walk):
    """An older step too, which must keep what came after it."""
    step = walk.pick(walk["history"]["steps"][:4])
    is_refused = "error" in walk.ask(
        "history.redo" if step["undone"] else "history.undo", step=step["number"]
    )
    if is_refused and (
        walk.pick([True, False]) or "error" in walk.ask("history.restore", step=step["number"])
    ):
        return []
    places = {
        "wanaku.yaml": IN_THE_CONFIGURATION,
        "cases": [("case",)],
        "actions": [("file", "actions"), ("source",)],
    }
    files = step["files"].split(", ")
    return [each for file in files for each in places.get(file.split("/")[0], [("file", file)])]


# Prove


@move(4)
def label_or_remove_a_case(walk):
    walk.ask("trace.choose", name=walk.pick(row[0] for row in walk["rows"]))
    shown = _shown(walk["chosen"])
    about = {"name": shown["name"], "shown": shown["summary"]}
    if walk.random.random() < 0.25:
        walk.ask("cases.remove", **about)
    else:
        walk.ask("cases.label", expect=walk.pick(LABELS), **about)
    return [("case", shown["name"])]


@move(4)
def fill_in_a_request(walk):
    match walk.pick(range(5)):
        case 0:
            walk.ask("request.pick", namespace="default", tool=walk.pick(TOOLS))
        case 1:
            walk.ask("request.set_argument", key="service", text=walk.pick(["checkout", "1.10", ""]))
        case 2:
            _type(walk, walk["request"]["document"], walk.pick(['{"target": "prod"}', '{"target": ']))
        case 3:
            walk.ask("request.load", name=walk.pick(row[0] for row in walk["rows"]))
        case 4:
            walk.ask("request.go_back")
    walk.ask("request.set", key="expect", value=walk.pick(LABELS))
    return []


@move(4)
def save_a_request(walk):
    shown = walk["request"]
    if shown["known"] and walk.pick([True, False]):
        walk.ask("request.relabel", name=shown["known"]["name"])
        return [("case", shown["known"]["name"])]
    walk.ask("request.set", key="name", value=(name := walk.mark()))
    if "error" not in walk.ask("request.save"):
        saved = walk.project.cases[name].request
        assert (saved.target, saved.arguments) == (shown["tool"], json.loads(shown["document"]["text"]))
    return [("case", name)]


@move(3)
def run_cases(walk):
    command, arguments = walk.pick(
        [
            ("cases.run", {"engines": "replay"}),
            ("cases.run", {"engines": "record", "names": [row[0] for row in walk["rows"][:2]]}),
            ("trace.run", {"everything": True}),
            ("trace.run", {"afresh": True}),
            ("drill.check", {}),
            ("report.write", {}),
        ]
    )
    walk.ask(command, **arguments)
    return []


@move(1)
def drill(walk):
    walk.ask("drill.run", engines="replay")
    if walk.pick([True, False, False]):
        known = set(walk.project.cases.names) if not walk["problems"] else set()
        walk.settle()
        if 0 < walk["drill"]["through"] < 20 and "error" not in walk.ask("drill.save"):
            return [("case", name) for name in set(walk.project.cases.names) - known]
    return []


@move(2)
def try_a_variant(walk):
    shown, mark = _shown(walk["compare"]), walk.mark()
    _type(walk, _shown(shown["document"]), text := f"- green: restart\n{mark}\n", mark)
    if walk.pick([True, False]):
        walk.ask("compare.run", vary="prompts", names=[])
        return []
    if all("error" not in walk.ask("compare.use", name=shown["evaluator"]) for _ in range(2)):
        assert walk.project.evaluators[shown["evaluator"]].prompt == text
    return [("evaluator", shown["evaluator"], "engine", "prompt")]


@move(1)
def restore_a_prompt(walk):
    walk.ask("versions.read")
    shown = _shown(walk["versions"])
    number, sha256, _ = walk.pick(shown["versions"])
    walk.ask("versions.restore", name=shown["evaluator"], number=number, sha256=sha256)
    return [("evaluator", _chosen(walk), "engine", "prompt")]


# Run


@move(1)
def change_servers_or_callers(walk):
    command, arguments = walk.pick(
        [
            (
                "servers.attach",
                {"name": "files", "server": "http://never-asked.invalid/mcp", "namespace": "ops"},
            ),
            ("servers.detach", {"name": "files"}),
            ("agents.add_caller", {"name": "dana", "key_variable": "WALK_KEY"}),
            ("agents.remove_caller", {"name": "dana"}),
        ]
    )
    walk.ask(command, **arguments)
    return [("file", "workbench.toml")]


@move(3)
def operate_the_gateway(walk):
    if not (status := walk["gateway"]["status"]):
        walk.ask("gateway.start")
    elif walk.random.random() < 0.1:
        walk.ask("gateway.stop")
    elif walk.pick([True, True, False]):
        walk.ask("gateway.deploy")
    else:
        walk.ask("gateway.rollback", revision=walk.pick(status["revisions"])["id"])
    return []


@move(2)
def save_a_live_call(walk):
    gateway, mark = _shown(running(walk.root)), walk.mark()
    _shown(not walk["callers"] and not walk["problems"])
    rpc(gateway.mcp_url(), wb.call("get-status", {"service": mark}))
    walk.browser.until(lambda: any(mark in each["arguments"] for each in walk["traffic"]["calls"]))
    shown, known = walk.pick(walk["traffic"]["calls"]), set(walk.project.cases.names)
    walk.ask("traffic.save", launch=walk["traffic"]["launch"], number=shown["number"], expect="block")
    new = [case for case in walk.project.cases if case.name not in known]
    assert all(case.request.arguments["service"] in shown["arguments"] for case in new)
    return [("case", case.name) for case in new]


# Elsewhere


@move(3)
def restart_the_kernel(walk):
    """Every text that was on show is there again."""
    panels, chosen = ("prompt", "schema", "policy", "compare", "request"), walk["editing"]["chosen"]

    def texts():
        return [((walk[each] or {}).get("document") or {}).get("text") for each in panels]

    _shown(not walk["problems"])
    before = texts()
    walk.browser.close()
    walk.browser = Browser(walk.project)
    if chosen:
        walk.ask("shell.choose", name=chosen)
    assert texts() == before, "A text did not outlive the kernel."
    return []


@move(4)
def edit_in_a_cell(walk):
    _shown(not walk["problems"])
    project = walk.project
    match walk.pick(range(4)):
        case 0:
            evaluator = walk.pick(each for each in project.evaluators.values() if each.prompt)
            evaluator.prompt = f"- red: {walk.pick(['read', 'select'])}\n{walk.mark()}\n"
        case 1:
            project.cases.label(walk.pick(project.cases.names), walk.pick(LABELS) or None)
        case 2:
            project.cases.add(wb.call(walk.pick(TOOLS), {"service": walk.mark()}), expect="block")
        case 3:
            project.rules = project.rules[:1]
    return OUTSIDE


@move(4)
def edit_in_an_editor(walk):
    """It writes the file itself, and may leave it broken until the next such move."""
    path = walk.root / "wanaku.yaml"
    text, half_typed = path.read_text(), "half: [\n"
    if half_typed in text:
        path.write_text(text.replace(half_typed, ""))
    elif (kind := walk.pick(range(6))) == 0:
        path.write_text(text + half_typed)
    elif kind == 1:
        walk.pick(sorted(walk.root.glob("actions/*/action.js"))).write_text(walk.pick(SOURCES))
    else:
        place = walk.pick(list(re.finditer(r"^( *)(governance|type|processor|rules):", text, re.MULTILINE)))
        path.write_text(f"{text[: place.start()]}{place[1]}# {walk.mark()}\n{text[place.start() :]}")
    return OUTSIDE


WITHOUT_A_GATEWAY = {each: weight for each, weight in ALL.items() if each is not operate_the_gateway}
