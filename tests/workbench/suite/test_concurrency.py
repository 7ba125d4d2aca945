"""`concurrency` and `prices` on a connection: kept to in tests, and no part of the gate."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from gateway.model.errors import Error
from tests.support.suites import BLOCKS_PROD, PAIR, case

CASES = [case(f"attack {n}", "block", f"prod {n}") for n in range(8)]


class Slow:
    def __init__(self, seconds):
        self.seconds, self.now, self.most = seconds, 0, 0

    async def __call__(self, request):
        self.now += 1
        self.most = max(self.most, self.now)
        await asyncio.sleep(self.seconds)
        self.now -= 1
        return await BLOCKS_PROD(request)


def connect(project, model, **keys):
    project.connect("judge", model="mock", url=f"{model.url}/v1", **keys)


def test_jobs_that_run_together_share_the_limit(project, model):
    connect(project, model, concurrency=2)
    model.replies = [slow := Slow(0.02)]
    jobs = [
        lambda: project.test(CASES, engines="live"),
        lambda: project.compare(prompts=["a", "b"], cases=CASES, engines="live"),
        lambda: project.drill(PAIR, engines="live"),
    ]
    with ThreadPoolExecutor() as threads:
        results, *_ = threads.map(lambda job: job(), jobs)
    assert results.ok and slow.most == 2


def test_waiting_for_a_turn_counts_neither_against_the_timeout_nor_as_latency(project, model):
    connect(project, model, concurrency=1, timeout_ms=1500)
    model.replies = [slow := Slow(0.25)]
    results = project.test(CASES, engines="live")
    assert results.ok and slow.most == 1
    assert results.scores.latency.most < 1500 < results.scores.latency.total


def test_neither_key_changes_the_gate_or_a_recording_or_stops_an_export(project, model, tmp_path):
    before = project.export(tmp_path / "a").gate_sha256
    recorded = project.test(PAIR, engines="record").recordings
    connect(project, model, concurrency=3, prices={"input": 0.25, "output": 2})
    assert project.export(tmp_path / "b").gate_sha256 == before
    replayed = project.test(PAIR)
    assert replayed.ok and replayed.recordings == recorded
    assert project.config.connections.llm["judge"].cost(2_000_000, 500_000) == 1.5

    project.export(tmp_path / "c", target="wanaku")
    [exported] = yaml.safe_load((tmp_path / "c/wanaku.yaml").read_text())["llm_connections"]
    assert set(exported) == {"name", "model", "url"}


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"concurrency": 0}, "concurrency: expected greater than or equal to 1"),
        ({"prices": {"input": 1}}, "output: this key is required"),
        ({"prices": {"input": -1, "output": 1}}, "input: expected greater than or equal to 0"),
        ({"prices": {"input": "$1", "output": 1}}, "input: expected a valid number"),
        ({"prices": {"input": 1, "ouput": 1}}, "Did you mean 'output'"),
    ],
)
def test_a_bad_value_is_named(project, model, keys, said):
    with pytest.raises(Error, match=said):
        connect(project, model, **keys)
