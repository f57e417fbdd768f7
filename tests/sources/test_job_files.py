"""Reading YAML and JSON, through PUT /apply."""

import json
import random

import pytest

CLEAN = """\
- name: first
  cron: "30 2 * * *"
  exec: echo $PIN $MODE
  env: {PIN: 0123, MODE: no}
- name: second
  after: [first]
  on: failure
  retries: 2
  exec: true
"""
JOBS = [
    {
        "name": "first",
        "cron": "30 2 * * *",
        "exec": "echo $PIN $MODE",
        "env": {"PIN": "0123", "MODE": "no"},
    },
    {"name": "second", "after": ["first"], "on": "failure", "retries": 2, "exec": "true"},
]


def apply(app, text, query=""):
    return app.request("PUT", f"/apply?source=f&{query}", text.encode())


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        ("# jobs\n" + CLEAN).replace("\n", "\r"),
        CLEAN.replace("retries: 2", 'retries: "2"'),
        "\ufeff" + CLEAN.rstrip(),
        "# jobs\n\n---\n" + CLEAN.replace("\n", "  # why\n") + "...\n",
        "".join(f"    {line}  \n\n" for line in CLEAN.splitlines()),
        CLEAN.replace("[first]", "first").replace(
            "retries: 2", "retries: 2.0\n  timeout:\n  note: ~"
        ),
        json.dumps(JOBS),
        json.dumps(JOBS, indent="\t"),
        json.dumps(JOBS, indent=2).replace("}\n]", "},\n]"),
    ],
)
def test_a_job_file_as_people_save_it_is_the_same_as_a_clean_one(lite, text):
    before = lite.ok("PUT", "/jobs?source=f", JOBS)
    assert apply(lite, text).json == before


def test_bare_words_are_text_unless_the_field_takes_none(lite):
    text = """
    - {cron: "@daily", exec: [sleep, 1], cwd: ~, when: false, paused: TRUE,
       shards: [1, 02], note: 1.50, timeout: 1.5}
    - {cron: "@daily",
       http: {url: "http://localhost:9092/", body: {n: 1, ok: true, text: "1", no: null}}}
    """
    first, second = apply(lite, text).json
    typed = {
        "exec": ["sleep", "1"],
        "cwd": "~",
        "when": "false",
        "paused": True,
        "shards": ["1", "02"],
    }
    assert first.items() >= (typed | {"note": "1.50", "timeout": 1.5}).items()
    assert second["http"]["body"] == {"n": 1, "ok": True, "text": "1", "no": None}


CALL = '- cron: "@daily"\n  http:\n    url: http://localhost:9092/\n'


def test_a_body_is_read_as_yaml_1_2(lite):
    values = {
        **{"1e+06": 1e6, "1e3": 1000.0, "1.5E-3": 0.0015, ".5": 0.5, "1.": 1.0},
        **{"+1": 1, "010": 10, "0o17": 15, "0x1F": 31, "True": True, "FALSE": False},
        **{"~": None, "Null": None, "": None, "'1e3'": "1e3", "'~'": "~"},
        **{word: word for word in ("no", "tRue", "1_000", "1:30", "0b1", "2030-01-01", "1e")},
    }
    lines = "".join(f"    - {word}\n" for word in values)
    (job,) = apply(lite, f"{CALL}    body:\n{lines}").json
    assert json.dumps(job["http"]["body"]) == json.dumps(list(values.values()))


@pytest.mark.parametrize("word", [".inf", ".nan", "1e999", pytest.param("9" * 5000, id="long")])
def test_a_number_that_json_cannot_hold_is_refused(lite, word):
    error = apply(lite, f"{CALL}    body: [{word}]\n").json
    assert (error["line"], "quotes" in error["error"]) == (4, True)


@pytest.mark.parametrize("null", ["null", "~", "NULL", ""])
def test_null_resets_a_field_of_a_call(lite, null):
    lines = "".join(f"    {name}: {null}\n" for name in ("method", "headers", "body"))
    assert apply(lite, CALL + lines).json == apply(lite, CALL).json
    assert lite.get("/jobs/1")["http"]["method"] == "GET"


def test_anchors_share_settings(lite):
    text = '- &base {name: a, cron: "@daily", exec: x, retries: 3, env: &env {A: b}}\n'
    text += "- {<<: *base, name: b, env: *env}"
    assert [(job["name"], job["retries"]) for job in apply(lite, text).json] == [("a", 3), ("b", 3)]


@pytest.mark.parametrize(
    ("lines", "says"),
    [
        ("  cron: * * * * *", "needs quotes"),
        ("  cron: */5 * * * *", "needs quotes"),
        ("  cron: @daily", "needs quotes"),
        ("  note: a: b", "needs quotes"),
        ("  note: ! grep x", "needs quotes"),
        ("  note: [ -f x ] && y", "needs quotes"),
        ("  note: {{ template }}", "needs quotes"),
        ("  note: 'open", "end of stream"),
        ("\tcron: '@daily'", "use spaces"),
        ("\xa0\xa0cron: '@daily'", r"\u00a0"),
        ("  note:\xa0a\n  cron: '@daily'", r"\u00a0"),
        (" cron: '@daily'", "indentation"),
        ("  exec: again", '"exec" is given twice'),
        ("  schedule: '@daily'", 'the nearest is "cron"'),
        ("  cron: 61 * * * *", "is no minute"),
        ("  cron: '@in 5m'", "@at"),
        ("  after: nobody", "nobody"),
        ("  user: nosuchuser\n  cron: '@daily'", "no account"),
        ("  when: 1 +\n  cron: '@daily'", "when"),
        ("  name: a\n  cron: '@daily'", "twice"),
    ],
)
@pytest.mark.parametrize("query", ["", "dry_run=true"])
def test_an_error_gives_its_line_and_its_cause(lite, lines, says, query):
    error = apply(
        lite, f"- {{name: a, cron: '@daily', exec: x}}\n\n- exec: [y]\n{lines}\n", query
    ).json
    assert (error["line"], error["error"][:7]) == (4, "line 4:")
    assert says in error["error"]
    assert lite.get("/jobs") == []


def test_an_error_in_json_gives_its_line_too(lite):
    text = json.dumps(JOBS, indent=1)
    assert apply(lite, text.replace('"retries": 2', '"retries": "x"')).json["line"] == 17
    assert apply(lite, text.replace('"retries": 2', '"on": "always"')).json["line"] == 17


@pytest.mark.parametrize(
    "text", ["jobs:\n- exec: a\n", "# none\n", CLEAN + "---\n" + CLEAN, "- a\n", "- exec: \x07\n"]
)
def test_what_is_no_list_of_jobs_is_refused(lite, text):
    assert apply(lite, text, "format=yaml").status == 400


def test_nesting_and_aliases_are_bounded(lite):
    laughs = "- &a0 [x]\n" + "".join(f"- &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))
    chain = "- &a0 [x]\n" + "".join(f"- &a{n + 1} [*a{n}]\n" for n in range(2000))
    copies = f"- &a {'x' * 100_000}\n" + "- *a\n" * 200
    for text in (laughs, chain, copies, "[" * 30):
        assert apply(lite, text).status == 413
    assert apply(lite, "[" * 100_000).status in (
        400,
        413,
    )  # The parser may have a limit of its own.
    assert apply(lite, "- &a [*a]\n").status == 400


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        json.dumps(JOBS),
        "# format: system\nA=b\nTZ=UTC 0 9 * * 1 root -n date +%F\n@every 5m root x\n",
    ],
)
def test_a_mangled_file_is_read_or_refused(lite, text):
    chance = random.Random(1)
    pieces = [
        *"*&!%@#:-?[]{},'\"\\=~|> \t\n\r\0\x85\xa0\u2028",
        "&a ",
        "*a",
        "<<: ",
        "? ",
        "---\n",
        "id: ",
        "\\ud800",
    ]
    for _ in range(300):
        parts = list(text)
        for _ in range(chance.randint(1, 3)):
            start = chance.randrange(len(parts) + 1)
            parts[start : start + chance.choice([0, 1, 8])] = [chance.choice(pieces)]
        assert apply(lite, "".join(parts), "dry_run=true").status < 500, "".join(parts)


@pytest.mark.parametrize(
    "env",
    [
        "PASS: !hunter2",
        "PASS: *hunter2",
        "PASS: &hunter2",
        "PASS: #hunter2",
        "{PASS:hunter2}",
        "{PASS: a,hunter2}",
    ],
)
def test_a_password_that_yaml_misreads_is_refused_and_not_repeated(lite, env):
    error = apply(lite, f"- exec: x\n  cron: '@daily'\n  env:\n    {env}\n").json
    assert (error["line"], "needs quotes" in error["error"], "hunter2" in error["error"]) == (
        4,
        True,
        False,
    )


@pytest.mark.parametrize("query", ["", "format=yaml"])
@pytest.mark.parametrize(
    ("text", "line"), [(f"```yaml\n{CLEAN}```\n", 1), (f"Your jobs:\n\n~~~\n{CLEAN}~~~\n", 3)]
)
def test_a_markdown_fence_is_named(lite, text, line, query):
    refused = apply(lite, text, query).body.decode()
    assert (f"line {line}: " in refused, "Markdown fence" in refused) == (True, True)
    assert refused.count("line ") == 1


def test_a_note_may_hold_a_fence(lite):
    text = CLEAN + "  note: |\n    ```\n    make\n    ```\n"
    assert apply(lite, text).json[1]["note"] == "```\nmake\n```\n"
