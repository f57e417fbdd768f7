"""The pure rules of this package, as tables."""

from pathlib import Path

import pytest

from minutely.core.job_inputs import JobInput
from minutely.sources.entries import Entry
from minutely.sources.plan import Action, Options, decide, lost_settings
from minutely.sources.reading import crontab_format
from minutely.sources.watcher import is_cut_off
from minutely.store.rows import Job
from minutely.store.spec import Call, Spec


@pytest.mark.parametrize(
    ("job", "command", "options", "action"),
    [
        (None, "same", Options("f"), Action.CREATE),
        ({"source": "f"}, "same", Options("f"), Action.KEEP),
        ({"source": "f"}, "new", Options("f"), Action.CHANGE),
        ({"source": "f", "is_unloaded": True}, "same", Options("f"), Action.CLAIM),
        ({"source": "f", "has_invalid_schedule": True}, "same", Options("f"), Action.CLAIM),
        ({"source": "f", "fields_from_file": ("exec",)}, "same", Options("f"), Action.CLAIM),
        ({}, "same", Options("f"), Action.CLAIM),
        ({}, "new", Options("f"), Action.CHANGE),
        ({"source": "g"}, "same", Options("f"), Action.LEAVE),
        ({"source": "g"}, "new", Options("f"), Action.REFUSE),
        ({"source": "g"}, "same", Options("f", take_over=True), Action.CLAIM),
        ({"source": "g"}, "new", Options("f", take_over=True), Action.CHANGE),
        ({"source": "g"}, "same", Options(), Action.KEEP),
        ({"source": "g"}, "new", Options(), Action.CHANGE),
    ],
)
def test_what_an_apply_does_with_an_entry(job, command, options, action):
    old = None if job is None else Job(1, Spec(exec="same"), **job)
    assert decide(Entry(0, JobInput(Spec(exec=command), old=old)), options) is action


@pytest.mark.parametrize(
    ("spec", "fields_from_file", "names"),
    [
        (Spec(exec="a", cron="@daily", cwd="~", env={"A": "1"}), ("exec", "env.A"), []),
        (Spec(name="n", cwd="/", env={"A": "1"}), ("exec",), ["name", "cwd", "env.A"]),
        (Spec(name="n", paused=True, timeout=5), None, ["paused", "timeout"]),
        (Spec(http=Call("http://localhost", headers={"Key": "1"})), None, ["http.headers.Key"]),
    ],
)
def test_the_settings_that_go_with_a_deleted_job(spec, fields_from_file, names):
    assert sorted(lost_settings(Job(1, spec, fields_from_file=fields_from_file))) == sorted(names)


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        ("/etc/crontab", "", "system"),
        ("/etc/cron.d/certbot", "", "system"),
        ("deploy/cron.d/app", "", "system"),
        ("/etc/cron.d/app", "# format: user\n", "user"),
        ("crontab", "A=1\n# format: system\n", "system"),
        ("crontab", "", None),
        ("-", "", None),
    ],
)
def test_which_crontabs_have_a_user_column(path, text, expected):
    assert crontab_format(Path(path), text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("one\ntw", True),
        ("o", True),
        ("one\n", False),
        ("one", False),
        ("one\nthree", False),
        ("", False),
    ],
)
def test_a_file_is_cut_off_if_it_stops_in_a_line_that_it_had(text, expected):
    assert is_cut_off(text, "one\ntwo\n") is expected
