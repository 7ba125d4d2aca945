from datetime import UTC, date, datetime, timedelta, timezone

import pandas
import pytest

import workbench as wb

HALF_PAST_TWO = int(datetime(2027, 1, 31, 14, 30, tzinfo=UTC).timestamp()) * 1000


@pytest.mark.parametrize(
    "time",
    [
        *("2027-01-31T14:30:00Z", "2027-01-31t14:30z", " 2027-01-31  14:30 ", "2027-01-31 14:30:00 UTC"),
        *("2027-01-31T15:30:00.000+01:00", "2027-01-31 9:30 -0500", "2027/1/31 14:30", "20270131T143000Z"),
        "2027-01-31 16:30 GMT+02",
        datetime(2027, 1, 31, 14, 30),
        datetime(2027, 1, 31, 15, 30, tzinfo=timezone(timedelta(hours=1))),
        pandas.Timestamp("2027-01-31 14:30"),
    ],
)
def test_a_time_as_people_give_it(time):
    [from_frame] = wb.load_cases(pandas.DataFrame([{"tool": "t", "time": time}]))
    assert from_frame.call == wb.call("t", time=time)
    assert from_frame.request.time == wb.list_tools(time=time).request.time == HALF_PAST_TWO
    assert from_frame.to_data()["time"] == "2027-01-31T14:30:00Z"


@pytest.mark.parametrize(
    ("time", "message"),
    [
        ("01/02/2027", "either order"),
        ("1.2.27 14:30", "either order"),
        (1801405800, "not a date"),
        (1801010112000, "not a date"),
        ("14:30", "not a date"),
        ("2027-01-31 14.30", "not a date"),
        ("2027-02-30", "not a date"),
        ("2027-01-31 14:30 EST", "not a date"),
        (date(1969, 12, 31), "from 1970"),
    ],
)
def test_a_time_that_is_unclear_gets_a_message(time, message):
    for make in (lambda: wb.call("t", time=time), lambda: wb.load_cases([{"tool": "t", "time": time}])):
        with pytest.raises(wb.Error, match=f"time: .*{message}"):
            make()


@pytest.mark.parametrize("suffix", ["yaml", "json", "jsonl", "csv"])
def test_a_time_is_saved_and_reaches_the_trace(project, suffix):
    call = wb.call("read-logs", time="2027-01-31 14:30:00.250")
    case = project.cases.add(call.scripted("red"), file=f"timed.{suffix}")
    result = project.run(case)
    assert result.trace.time == HALF_PAST_TWO + 250
    assert "2027-01-31T14:30:00.250Z" in repr(result) and "2027-01-31T14:30:00.250Z" in result._repr_html_()


def test_a_time_tells_cases_apart_and_leaves_other_digests_as_they_were():
    digests = [wb.Case(None, wb.call("t", time=time)).digest for time in (None, "1970-01-01", "2027-01-31")]
    assert len(set(digests)) == 3 and digests[0] == "16edda629ebada82e6cd88ff53858a56"


def test_a_column_that_only_resembles_time_is_still_left_out(tmp_path):
    (tmp_path / "a.csv").write_text("tool,arguments,expect,Tier\nt,,block,gold\n")
    assert wb.load_cases(tmp_path)[0].expect == "block"
