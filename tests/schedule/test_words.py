"""Schedules are read as people write them, and described as they fire."""

from urllib.parse import quote

import pytest
from harness import at


def preview(app, cron):
    return app.request("GET", f"/schedule?count=30&cron={quote(cron)}")


@pytest.mark.parametrize(
    ("written", "plain"),
    [
        ("0 0 * * friday", "0 0 * * 5"),
        ("0 0 * * Monday-Wednesday,SATURDAY", "0 0 * * 1-3,6"),
        ("0 0 * * tues,thurs", "0 0 * * 2,4"),
        ("0 0 1 january,September *", "0 0 1 1,9 *"),
        ("0 0 * * 1-0", "0 0 * * 1-7"),
        ("0 0 * * 5-0", "0 0 * * 5-7"),
        ("0 0 * * friday-sunday", "0 0 * * 5-7"),
        ("0 0 * * 0-0", "0 0 * * 0"),
        ("0 0 * * sunday-sunday", "0 0 * * 0"),
        ("0 0 0 ? * friday", "0 0 * * 5"),
        ("0 0 * * monday#2", "0 0 * * 1#2"),
        ("0\u00a00 * * 5", "0 0 * * 5"),
    ],
)
def test_ordinary_spellings_are_accepted(lite, written, plain):
    times = preview(lite, plain).json["next"]
    assert preview(lite, written).json.get("next") == times
    assert lite.add(cron=written)["next"] == times[0]


@pytest.mark.parametrize("written", ["0 0 * * fridge", "0 0 * * monkey", "0 0 1 marble *"])
def test_a_word_that_only_begins_like_a_name_is_refused(lite, written):
    assert preview(lite, written).status == 400


@pytest.mark.parametrize(
    ("written", "plain"),
    [
        ("*/90 * * * *", "0 * * * *"),
        ("*/60 * * * *", "0 * * * *"),
        ("0 */36 * * *", "0 0 * * *"),
        ("0 0 */45 * *", "0 0 1 * *"),
        ("0 0 1 */18 *", "0 0 1 1 *"),
        ("0 0 * * */9", "0 0 * * 0"),
        ("10-20/30 * * * *", "10 * * * *"),
        ("0 */90 * * * ?", "0 * * * *"),
    ],
)
def test_a_step_beyond_its_range_is_described_as_it_fires(lite, written, plain):
    assert preview(lite, written).json == preview(lite, plain).json
    assert lite.add(cron=written)["description"] == preview(lite, plain).json["description"]


def test_a_step_that_does_not_divide_the_hour_is_not_called_even(lite):
    answer = preview(lite, "*/45 * * * *").json
    assert [(at(time) - at(answer["next"][0])) / 60 for time in answer["next"][:3]] == [0, 15, 60]
    assert answer["description"] == preview(lite, "0,45 * * * *").json["description"]


@pytest.mark.parametrize(
    ("written", "quartz", "others"),
    [
        ("0 15 10 ? * 6L", "FRIL", "SATL"),
        ("0 0 9 ? * 2#1", "MON#1", "TUE#1"),
        ("0 0 9 ? * 3", "TUE", "WED"),
    ],
)
def test_an_ambiguous_weekday_gets_both_readings_with_quartzs_first(lite, written, quartz, others):
    answer = preview(lite, written).json
    assert answer["code"] == "ambiguous"
    assert 0 <= answer["error"].find(quartz) < answer["error"].find(others)


@pytest.mark.parametrize(
    "zone", ["Europe/Berln", ":Europe/Berln", "CET-1CEST,M3.5.0,M10.5.0/3", "/no/such/file"]
)
def test_a_local_zone_that_cannot_be_named_is_not_guessed(daemons, zone):
    daemon = daemons(env={"TZ": zone}).launch()
    assert daemon.process.wait(10) == 1
    (line,) = daemon.log.splitlines()
    assert "TZ" in line
    explained = daemon.cli("next", "0 9 * * *")
    assert (explained.returncode, "TZ" in explained.stderr) == (1, True)


@pytest.mark.parametrize("zone", ["Asia/Tokyo", ":Asia/Tokyo"])
def test_a_local_zone_that_has_a_name_is_used(daemons, zone):
    assert (
        daemons(env={"TZ": zone})
        .cli("next", "0 9 * * *", "-n", 1)
        .stdout.endswith("T09:00:00+09:00\n")
    )
