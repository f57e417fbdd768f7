"""Schedules are read as people write them, and described as they fire."""

from urllib.parse import quote

import pytest
from harness import at

from minutely.schedule import rules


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


@pytest.mark.parametrize(
    ("cron", "description"),
    [
        ("0 9 21 * *", "At 09:00 on the 21st day of every month"),
        (
            "0 9 11,22,23,31 * *",
            "At 09:00 on the 11th, the 22nd, the 23rd, and the 31st day of month",
        ),
        ("@every 14d", "Every 14 days"),
        ("@every 1h", "Every hour"),
        ("@every 90s", "Every 1 minute and 30 seconds"),
        ("0 0 9 1 1 ? 2090", "At 09:00 on January 1, in 2090"),
        ("5 0 9 * * ? 2090-2095", "At 09:00 every day, at second 5, in 2090 through 2095"),
        ("0 0 9 * * ? 2090,2092", "At 09:00 every day, in 2090 and 2092"),
        ("0 0 9 15W * ?", "At 09:00 on the weekday nearest the 15th of the month"),
        (
            "0 9 L-3 1 *",
            "At 09:00 on the day that is 3 days before the last day of the month in January",
        ),
        ("0 9 1,L * *", "At 09:00 on the first day of the month and on the last day of the month"),
        ("0 9 13 * 5", "At 09:00 on the 13th day of the month and on Friday"),
        ("0 9 1-31 * 5", "At 09:00 every day and on Friday"),
        ("0 9 */20 * 5", "At 09:00 on the first and the 21st day of month if it's on Friday"),
    ],
)
def test_descriptions(cron, description):
    assert rules.describe(rules.parse(cron, "UTC")) == description
