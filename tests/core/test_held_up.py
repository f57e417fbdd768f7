"""Work that cannot start is not lost, and holds up no work of another kind."""

import socket


def test_a_job_that_wants_every_firing_gets_those_that_its_disabled_node_held_up(app):
    job = app.add(cron="* * * * *", catchup="all")
    app.ok("PATCH", "/nodes/here", {"enabled": False})
    for _ in range(3):
        app.tick(app.now + 60)
    app.ok("PATCH", "/nodes/here", {"enabled": True})
    app.until(lambda: [run["state"] for run in app.runs(job)] == ["succeeded"] * 3)


def test_calls_that_hang_stop_no_command_and_commands_no_call(embed, database):
    app = embed(database, "--max-running", 2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/"
        calls = [app.fire(app.add(None, http=url)) for _ in range(3)]
        assert app.execute("true")["state"] == "succeeded"
        states = [app.get(f"/runs/{call['id']}")["state"] for call in calls]
        assert states == ["running", "running", "queued"]

        for _ in range(2):
            app.wait(app.fire(app.add("sleep 60")), "running")
        app.ok("POST", f"/runs/{calls[0]['id']}/cancel")
        assert app.wait(calls[2], "running")


def test_an_edit_repeats_a_one_off_job_only_for_a_time_that_is_still_to_come(app):
    job = app.add(cron="@at 2030-01-01T09:00", timezone="Europe/Berlin")
    app.settle("2030-01-01T12:00Z")
    edits = [
        {"timezone": "Asia/Tokyo"},
        {"timezone": "UTC"},
        {"cron": "@at 2030-01-01T11:00"},
        {"paused": True},
        {"paused": False},
    ]
    for edit in edits:
        assert app.ok("PATCH", "/jobs/1", edit)["next"] is None
        app.settle()
    assert len(app.runs(job)) == 1

    app.ok("PATCH", "/jobs/1", {"cron": "@at 2030-01-01T13:00"})
    app.settle("2030-01-01T13:00Z")
    assert len(app.runs(job)) == 2
