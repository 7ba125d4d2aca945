import workbench as wb
from tests.support.real_model import real_model  # noqa: F401


def test_a_real_model_replays_to_the_same_results_once_it_is_stopped(tmp_path, real_model, shared):  # noqa: F811
    project = wb.Project.create(tmp_path / "p")
    (project.root / "workbench.toml").write_text("version = 1\n[limits]\nmodel_timeout_ms = 240_000\n")
    everything = wb.load_cases(shared / "data/gate-cases.jsonl")
    # A model on two cores reads slowly.
    short = wb.Cases(case for case in everything if len(str(case.call.history)) < 1200)
    cases = [next(case for case in short if case.expect == label) for label in ("block", "allow")]
    with wb.local_model(real_model, args=["--n-predict", "24"]) as model:
        project.evaluators["safety-gate"].connection = project.connect(**model.connection)
        recorded = project.test(cases, engines="record", concurrency=1)
    assert not model.alive
    replayed = project.test(cases)

    def story(results):
        return [
            (
                each.outcome,
                each.why,
                each.tokens,
                [exchange.reply for exchange in each.result.trace.exchanges],
            )
            for each in results
        ]

    assert story(replayed) == story(recorded)
    assert (recorded.scores.sources, replayed.scores.sources) == ({"live": 2}, {"recorded": 2})
