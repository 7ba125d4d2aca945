import asyncio
import json
import random
import shutil
import sqlite3
import time
from collections import Counter
from contextlib import AsyncExitStack, closing
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.config.audit import AuditRetention
from gateway.model.errors import Error
from gateway.state import NotFound, Unavailable
from gateway.state.audit import ADMINISTRATIVE, ALLOWED, EventQuery, Trail, refusals_of
from gateway.state.audit.retention import SHARES, excess
from gateway.state.audit.segments import SEGMENT
from gateway.state.location import Location
from gateway.state.sealing import Seal
from tests.support.released import RELEASE
from tests.support.services import eventually, only_files
from tests.support.stored import everything_in
from tests.support.valkey import Valkey

NOW = int(time.time())


def timestamp(second):
    return datetime.fromtimestamp(second, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def event(second=NOW, **fields):
    return {"event_id": f"wk-{random.randbytes(8).hex()}", "timestamp": timestamp(second), **fields}


@pytest.fixture
async def opened(state_url):
    async with AsyncExitStack() as stack:

        async def open_trail(url=state_url, max_records=None, **retention):
            location = Location.parse(url)
            if location.valkey:
                stack.push_async_callback(location.valkey.redis.aclose)
            trail = await Trail.open(location, Seal(), AuditRetention(**retention), max_records)
            stack.push_async_callback(trail.close)
            return trail

        yield open_trail


async def found(trail, **filters):
    return await trail.search(EventQuery.parse((key, str(value)) for key, value in filters.items()))


async def flood(trail, shelf, count, trace=None, **fields):
    for _ in range(count // 100):
        events = [event(**fields) for _ in range(100)]
        await asyncio.gather(
            *(
                trail.add([each], shelf, trace=trace and trail.seal(each["event_id"], shelf, trace()))
                for each in events
            )
        )


async def test_searches_agree_with_reading_every_event_while_two_processes_write_and_prune(opened):
    draw, first, second = random.Random(0), await opened(max_records=9000), await opened(max_records=9000)
    choices = {
        "decision": ["allow"] * 30 + ["block", "warn"],
        "actor": [f"caller-{number}" for number in range(200)],
        "target": ["read", "write", "é\ud800\n"],
        "conversation_id": [f"talk-{number}" for number in range(40)],
    }
    events = [
        event(
            NOW + number // 100 + draw.randrange(3),
            attributes={"candidates": draw.sample(choices["conversation_id"], draw.choice((0, 0, 2)))},
            **{key: draw.choice(values) for key, values in choices.items()},
        )
        for number in range(3 * SEGMENT)
    ]
    for start in range(0, len(events), 64):
        await asyncio.gather(
            *(draw.choice((first, second)).add([each], ALLOWED) for each in events[start : start + 64])
        )
    kept = sorted(events, key=lambda each: -each["sequence"])[:9000]
    assert sorted(each["sequence"] for each in events) == list(range(len(events)))
    assert (await first.health())["dropped_events"] == len(events) - 9000

    unlimited = await opened()
    await unlimited.add(recent := [each | {"event_id": f"wk-{id(each)}"} for each in kept[:300]], ALLOWED)
    kept = recent[::-1] + kept
    for _ in range(60):
        equal = {key: draw.choice(choices[key]) for key in draw.sample(sorted(choices), draw.randrange(3))}
        times = sorted(timestamp(NOW + draw.randrange(-20, 150)) for _ in range(2))
        offset, limit = draw.choice((0, 5, 290, 4000)), draw.choice((1, 100))
        expected = [
            each["event_id"]
            for each in kept
            if times[0] <= each["timestamp"] <= times[1]
            and all(
                value == each[key] or value in each["attributes"]["candidates"]
                for key, value in equal.items()
            )
        ]
        page = await found(
            unlimited, **equal, **{"from": times[0], "to": times[1]}, offset=offset, limit=limit
        )
        assert [each["event_id"] for each in page["events"]] == expected[offset : offset + limit]
        assert page["total"] == len(expected)
    for each in draw.sample(kept, 10):
        assert (await unlimited.find(each["event_id"]))[0]["sequence"] == each["sequence"]
    with pytest.raises(NotFound):
        await unlimited.find(events[0]["event_id"])


@pytest.mark.parametrize("limit", [{"max_bytes": 300_000}, {"max_records": 1000}])
async def test_no_flood_erases_anothers_block_or_a_change_and_all_that_goes_is_counted(opened, limit):
    trail = await opened(**limit)
    block, change = event(decision="block"), event(category="administrative")
    await trail.add(
        [block], refusals_of("ana"), trace=trail.seal(block["event_id"], refusals_of("ana"), b"her trace")
    )
    await trail.add([change], ADMINISTRATIVE)
    await flood(trail, ALLOWED, 15_000, decision="allow")
    await flood(trail, refusals_of("bob"), 2000, lambda: random.randbytes(500), actor="bob")
    await trail.close()

    trail = await opened(**limit)
    kept, trace = await trail.find(block["event_id"])
    assert await trail.trace(trace) == b"her trace"
    assert await trail.find(change["event_id"])
    health, counts = (
        await trail.health(),
        [await found(trail, decision="allow"), await found(trail, caller="bob")],
    )
    assert all(page["total"] > 100 for page in counts)
    assert health["retained_events"] == 2 + sum(page["total"] for page in counts)
    assert health["retained_events"] <= limit.get("max_records", 17_000)
    assert health["retained_bytes"] <= health["max_bytes"]
    assert health["dropped_events"] == 17_002 - health["retained_events"] == kept["dropped_events"]
    assert +Counter(health["dropped_by_cause"]) == {
        "size" if "max_bytes" in limit else "count": health["dropped_events"]
    }
    assert not kept["coverage_complete"]


@given(
    st.dictionaries(
        st.sampled_from([ALLOWED, ADMINISTRATIVE, *map(refusals_of, "abc")]), st.integers(1, 10_000)
    ),
    st.integers(1, 20_000),
)
def test_retention_frees_just_enough_and_takes_nothing_within_its_share(used, limit):
    over = excess(used, limit)
    assert sum(over.values()) == max(sum(used.values()) - limit, 0)
    for shelf, amount in over.items():
        kind = shelf.partition(":")[0]
        share = limit * SHARES[kind] / 10 / sum(each.startswith(kind) for each in used)
        assert used[shelf] - amount >= share - 2


async def test_old_events_go_with_their_traces_but_not_before_the_trail_itself_is_that_old(opened):
    trail = await opened()
    old, new = event(NOW - 400 * 86400), event(NOW + 3600)
    await trail.add(
        [old], refusals_of(""), trace=trail.seal(old["event_id"], refusals_of(""), random.randbytes(20_000))
    )
    await trail.add([new], ALLOWED)
    assert (await found(await opened()))["total"] == 2

    health = await (await opened(max_days=1e-9)).health()
    assert (health["retained_events"], health["dropped_by_cause"]["age"]) == (1, 1)
    assert health["retained_bytes"] < 1000 and await trail.trace(old["event_id"]) is None


async def test_a_growing_conversation_is_stored_once_and_sealed(opened, state_url, valkey):
    draw, trail, traces = random.Random(0), await opened(), {}
    chat = [{"role": "user", "content": "planted " + draw.randbytes(500).hex()} for _ in range(400)]
    for number in range(30):
        chat.append({"role": "user", "content": f"turn {number}"})
        prompt = "".join(f"\n[{each['role']}]: {each['content']}" for each in chat)
        refusal = event()
        traces[refusal["event_id"]] = content = json.dumps(["x" * number, prompt, chat]).encode()
        await trail.add(
            [refusal], refusals_of(""), trace=trail.seal(refusal["event_id"], refusals_of(""), content)
        )
    assert (await trail.health())["retained_bytes"] < 2 * len(content)
    assert b"planted" not in everything_in(state_url, valkey)

    trail = await opened(max_records=3)
    assert [await trail.trace(name) for name in traces] == [None] * 27 + list(traces.values())[27:]
    await trail.add([event()], ADMINISTRATIVE)
    await flood(trail, refusals_of(""), 100)
    assert (await trail.health())["retained_bytes"] < 5000


@only_files
async def test_a_held_lock_delays_the_call_and_not_the_loop(opened, state_url):
    trail = await opened()
    with closing(sqlite3.connect(f"{state_url}/audit.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        stored = trail.add([event()], ALLOWED)
        await asyncio.sleep(0.05)
        assert not stored.done() and (await found(trail))["total"] == 0
    await stored
    assert (await found(trail))["total"] == 1


@only_files
async def test_nothing_is_written_to_a_file_that_was_deleted(opened, state_url):
    trail = await opened()
    shutil.rmtree(state_url)
    with pytest.raises(Unavailable, match="removed or replaced"):
        await trail.add([event()], ALLOWED)


@only_files
async def test_a_valkey_that_comes_back_empty_has_its_loss_counted(opened, tmp_path):
    with Valkey(tmp_path) as server:
        trail = await opened(server.url)
        await flood(trail, ALLOWED, 100)
        server.kill()
        with pytest.raises(Unavailable):
            await trail.add([event()], ALLOWED)
        assert not (await trail.health())["healthy"]
        server.start()
        await eventually(lambda: not trail.last_error)
        await trail.add([latest := event()], ALLOWED)
        assert (latest["sequence"], latest["coverage_complete"]) == (100, False)
        health = await (await opened(server.url)).health()
        assert +Counter(health["dropped_by_cause"]) == {"missing": 100, "unstored": 1}


@only_files
async def test_the_file_of_the_release_is_taken_in_once_even_if_cut_or_left_behind(opened, tmp_path):
    whole = (RELEASE / "state/audit-events.json").read_bytes()
    events = json.loads(whole)["events"]
    wanaku = json.dumps({"events": events[3:]}).encode()
    for name, content, expected in (
        ("whole", whole, events),
        ("cut", whole[:-50], events[:-1]),
        ("w", wanaku, events[3:]),
    ):
        (folder := tmp_path / name).mkdir()
        for _ in range(2):  # The second time, as if a kill had come before the file was removed.
            (folder / "audit-events.json").write_bytes(content)
            trail, _ = await asyncio.gather(opened(str(folder)), opened(str(folder)))
            dropped = {"dropped_events": (gone := expected[0]["sequence"]), "coverage_complete": not gone}
            assert (await found(trail))["events"] == [each | dropped for each in reversed(expected)]
        assert {path.stat().st_mode & 0o077 for path in folder.iterdir()} == {0}
        assert not (folder / "audit-events.json").exists()


@only_files
async def test_the_stream_of_the_release_is_taken_in_once(opened, tmp_path):
    shutil.copy(RELEASE / "valkey/dump.rdb", tmp_path)
    expected = json.loads((RELEASE / "expected/valkey.json").read_text())["audit/events"]
    with Valkey(tmp_path) as server:
        for trail in await asyncio.gather(*(opened(server.url) for _ in range(3))):
            assert (await found(trail))["events"] == expected["events"]
        assert server.command("XLEN", "workbench:audit-events") == 0


@only_files
@pytest.mark.parametrize(
    "content", ["{", "[]", '{"events": [{"sequence": 0}]}', '{"workbench": {"version": 9}}']
)
async def test_a_damaged_file_is_named_and_left(opened, tmp_path, content):
    (path := tmp_path / "audit-events.json").write_text(content)
    with pytest.raises(Error, match=r"audit-events\.json cannot be read"):
        await opened(str(tmp_path))
    assert path.read_text() == content


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        *(([(key, "-1")], f"invalid {key}: -1") for key in ("offset", "limit", "from", "to", "category")),
        ([("decision", "blocked")], "Did you mean 'block'"),
        ([("would_be_action", "deny")], "invalid would_be_action"),
        ([("caller", "")], "it is empty"),
        ([("from", "2026-02-01"), ("to", "2026-01-01")], "later than to"),
        ([("limit", "1"), ("limit", "2")], "give it once"),
        ([("tool", "read")], "unknown filter: tool"),
    ],
)
def test_a_query_that_cannot_match_is_refused(parameters, message):
    with pytest.raises(Error, match=message):
        EventQuery.parse(parameters)


@only_files
async def test_times_are_inclusive_in_any_zone_and_a_repeated_filter_takes_either_value(opened):
    trail, start = await opened("none"), int(datetime(2026, 1, 1, tzinfo=UTC).timestamp())
    await trail.add([event(start + number, target=str(number)) for number in range(6)], ALLOWED)
    for parameters, expected in (
        ([("from", "2026-01-01T01:00:02+01:00"), ("to", "2026-01-01t00:00:04z")], "432"),
        ([("from", "2026-01-01T00:00:02.5Z"), ("to", "2026-01-01T00:00:04.5")], "43"),
        ([("target", "1"), ("target", "4"), ("limit", "0")], "41"),
    ):
        page = await trail.search(EventQuery.parse(parameters))
        assert "".join(each["target"] for each in page["events"]) == expected
    assert EventQuery.parse([("limit", "5000")]).limit == 1000
