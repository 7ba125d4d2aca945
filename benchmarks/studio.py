"""The Studio in Chromium on a real JupyterLab: first paint, keystroke to decision, and a large grid.

Times are taken in the page, from the event to the frame that shows its effect.
`python -m benchmarks.studio keystroke` measures the keystroke alone.
"""

import json
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import workbench as wb
from benchmarks.harness import Samples, interleave, machine, table
from tests.support.jupyterlab import Lab, jupyterlab
from workbench.build import template

ROWS = 10_000

# Each script is given the Studio's element. `shown` resolves after the frame in which the test first holds.
_SHOWN = """const shown = (test) => new Promise((done) => {
  const look = () => (test() ? setTimeout(() => done(performance.now())) : requestAnimationFrame(look));
  requestAnimationFrame(look);
});"""
_FIRST_PAINT = f"""async (code) => {{ {_SHOWN}
  const notebook = jupyterapp.shell.currentWidget.content;
  notebook.activeCellIndex = 0;
  notebook.activeCell.model.sharedModel.setSource(code);
  const host = () => notebook.node.querySelector(".jp-OutputArea [data-lm-suppress-shortcuts]");
  const editor = () => host()?.shadowRoot?.querySelector(".cm-line");
  const [old, start] = [editor(), performance.now()];
  jupyterapp.commands.execute("notebook:run-cell");
  return (await shown(() => editor() && editor() !== old)) - start;
}}"""
_AWAIT_EFFECT = f"""(studio, [selector, text]) => {{ {_SHOWN}
  window.effect = new Promise((done) => studio.addEventListener("keydown", async (event) => {{
    done((await shown(() => studio.querySelector(selector)?.textContent.includes(text))) - event.timeStamp);
  }}, {{ once: true, capture: true }}));
}}"""
_SCROLL = """async (studio) => {
  const grid = studio.querySelector(".grid"), times = [];
  grid.scrollTop = 0;
  for (let frame = 0; frame < 240; frame++) {
    times.push(await new Promise(requestAnimationFrame));
    grid.scrollTop += 400;
  }
  return times.slice(1).map((time, at) => time - times[at]);
}"""


def press(lab: Lab, studio, key: str, selector: str, text: str) -> float:
    studio.evaluate(_AWAIT_EFFECT, [selector, text])
    lab.page.keyboard.press(key)
    return lab.page.evaluate("window.effect")


def first_paint(lab: Lab) -> list[tuple[str, str]]:
    wb.Project.create(lab.folder / "first")
    cold = lab.page.evaluate(_FIRST_PAINT, "import workbench as wb\nstudio = wb.Studio('first')\nstudio")
    again = interleave({"": lambda: lab.page.evaluate(_FIRST_PAINT, "wb.Studio('first')")}, repeats=5)
    return [
        ("Cell run to editor, new kernel", f"{cold:,.0f} ms (once)"),
        ("Cell run to editor, again", again[""].show("ms")),
    ]


def keystroke(lab: Lab) -> list[tuple[str, str]]:
    project = wb.Project.create(lab.folder / "typing")
    source = template("js").replace("Blocked: ${reason}`", "${WORD}`") + "const WORD = 'a'"
    project.evaluators["safety-gate"].action = project.actions.put("gate", js=source)
    studio = lab.studio("import workbench as wb\nstudio = wb.Studio('typing', start='action')\nstudio")
    studio.get_by_text("block: a").wait_for()
    for key in ("Control+End", "ArrowLeft"):
        studio.get_by_label("Action source").press(key)
    typed = ["a"]

    def type_one() -> float:
        lab.page.wait_for_timeout(300)
        typed.append("b")
        return press(lab, studio, "b", ".wb-step-refused", f"block: {''.join(typed)}")

    def kernel_cpu() -> float:
        output = lab.run(f"import time; print('after {len(typed)}:', time.process_time())", cell=1)
        return float(output.get_by_text(f"after {len(typed)}:").inner_text().split()[-1])

    type_one()
    before, count = kernel_cpu(), len(typed)
    for key in ("Control+End", "ArrowLeft"):
        studio.get_by_label("Action source").press(key)
    times = interleave({"": type_one}, repeats=21)[""]
    lab.page.wait_for_timeout(300)
    cpu = (kernel_cpu() - before) * 1000 / (len(typed) - count)
    lab.run("studio.close()", cell=1)
    return [
        ("Last keystroke of a JS edit to its decision", times.show("ms")),
        ("The kernel's CPU for a keystroke, with all six cases", f"{cpu:.0f} ms (mean)"),
    ]


def grid(lab: Lab) -> list[tuple[str, str]]:
    project = wb.Project.create(lab.folder / "large")
    (project.root / "cases/basics.yaml").unlink()
    cases = ({"name": f"log-{n}", "tool": "read-logs", "arguments": {"service": str(n)}} for n in range(ROWS))
    (project.root / "cases/many.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases))
    start = perf_counter()
    studio = lab.studio("import workbench as wb\nstudio = wb.Studio('large', 'cases')\nstudio")
    studio.get_by_role("row", name="log-0").click()
    rows = [(f"Open {ROWS:,} cases", f"{perf_counter() - start:.1f} s (once)")]

    labelled = iter(range(ROWS))

    def label() -> float:
        cell = f'[aria-rowindex="{next(labelled) + 2}"] > :nth-child(4)'
        return press(lab, studio, "a", cell, "allow")

    rows.append(("Label key to label shown", interleave({"": label})[""].show("ms")))
    while project.cases["log-7"].expect is None:
        lab.page.wait_for_timeout(500)

    def scroll(when: str) -> tuple[str, str]:
        frames = Samples(tuple(studio.evaluate(_SCROLL)))
        return (
            f"Frame while scrolling, {when}",
            f"{frames.show('ms')}, 95% within {frames.percentile(95):.0f} ms",
        )

    rows.append(scroll("idle"))
    studio.get_by_role("button", name="Run suite").click()
    studio.get_by_role("progressbar").wait_for()
    start = perf_counter()
    lab.run("1 + 1", cell=1)
    rows.append(("Another cell, during the suite", f"{(perf_counter() - start) * 1000:.0f} ms (once)"))
    return [*rows, scroll("as the suite fills it in")]


def main(parts=(first_paint, keystroke, grid)) -> None:
    with tempfile.TemporaryDirectory() as folder, jupyterlab(Path(folder)) as lab:
        rows = [row for part in parts for row in part(lab)]
    table(f"The Studio ({machine()})", ("What", "Median (range)"), rows)


if __name__ == "__main__":
    main([keystroke]) if sys.argv[1:] == ["keystroke"] else main()
