import pytest

import workbench as wb


def test_flags_choose_llama_cpp_which_judges_until_it_stops(real_model, tmp_path):
    project = wb.Project.create(tmp_path / "p")
    gate = project.evaluators["safety-gate"]
    call = wb.call("read-logs", {"service": "checkout"})
    with wb.local_model(real_model, args=["--n-predict", "8"]) as model:
        assert wb.local_model(real_model, args=["--n-predict", "8"]) is model
        gate.connection = project.connect(**model.connection)
        exchange = project.run(call).trace.exchanges[0]
        assert (exchange.source, exchange.status) == ("live", 200)
        assert exchange.reply and 0 < exchange.completion_tokens <= 8
    assert not model.alive
    assert project.run(call).reason_code == "evaluator_remote_unavailable"


def test_a_failed_start_quotes_the_server(real_model):
    with pytest.raises(wb.Error, match=r"(?s)last words.*--no-such-flag"):
        wb.local_model(real_model, args=["--no-such-flag"])
