"""The Nodes screen."""

from page.browsing import button, expect, field, follow, press, rows, visit


def test_three_nodes_with_one_down_and_one_draining(daemons, postgres, page):
    env = {"MINUTELY_DATABASE": postgres.new_database()}
    flags = ("--grace", 300, "--max-load", 100)
    launched = [daemons(*flags, env=env, name=name).launch() for name in ("a", "b", "c")]
    up, down, draining = (node.ready() for node in launched)
    up.wait(up.fire(up.add("sleep 300", name="slow", nodes=["c"])), "running")
    down.kill()
    draining.process.terminate()
    visit(page, up)
    follow(page, "Down: b")
    expect(rows(page).locator(".badge")).to_have_text(["up", "down", "draining"])
    stranded = up.fire(up.add(name="stranded", nodes=["b"]))
    reason = up.get(f"/runs/{stranded['id']}")["reason"]
    expect(rows(page).locator("[data-label=Reason]")).to_have_text(reason)
    up.ok("POST", f"/runs/{stranded['id']}/cancel")
    expect(rows(page)).to_have_count(3)
    expect(button(page, "Forget a")).to_be_disabled()
    press(page, "Forget b")
    press(page, "Forget")
    expect(rows(page).locator("strong")).to_have_text(["a", "c"])
    rows(page).last.get_by_role("link", name="1").click()
    expect(rows(page).locator("[data-label=Job]")).to_have_text(["slow"])


def test_a_run_says_that_its_only_node_is_disabled(daemon, page):
    daemon.add(name="a")
    visit(page, daemon, "nodes")
    press(page, "Disable daemon")
    expect(page.locator(".badge")).to_have_text("disabled")
    follow(page, "Jobs")
    press(page, "Run a")
    expect(page.locator(".why")).to_contain_text("node")
    expect(page.locator(".why")).not_to_contain_text("slot")
    follow(page, "Nodes")
    press(page, "Enable daemon")
    assert daemon.wait({"id": 1})["state"] == "succeeded"


def test_a_group_that_jobs_only_name_is_listed_and_its_queue_explained(daemon, page):
    for name in ("first", "second"):
        daemon.add("sleep 300", name=name, group="warehouse")
    visit(page, daemon, "nodes")
    group = rows(page).filter(has_text="No limit is set")
    expect(group).to_contain_text("warehouse2 jobs")
    expect(button(page, "Forget limit of warehouse")).to_be_disabled()
    daemon.wait(daemon.fire("first"), "running")
    queued = daemon.fire("second")
    expect(rows(page).locator("[data-label=Reason]")).to_contain_text("warehouse")
    press(page, "Set limit of warehouse")
    field(page, "Runs at once").fill("2")
    press(page, "Save")
    daemon.wait(queued, "running")


def test_groups_get_no_twin_and_their_limits_can_be_forgotten(daemon, page):
    daemon.ok("PUT", "/groups/wh", {"limit": 5})
    visit(page, daemon, "nodes")
    press(page, "New group")
    field(page, "Name").fill("wh ")
    press(page, "Save")
    expect(page.get_by_role("dialog")).to_contain_text("That name is taken")
    field(page, "Name").fill(" other/one ")
    press(page, "Save")
    expect(button(page, "Forget limit of other/one")).to_be_visible()
    assert [(group["name"], group["limit"]) for group in daemon.get("/groups")] == [
        ("other/one", 1),
        ("wh", 5),
    ]
    press(page, "Forget limit of wh")
    press(page, "Forget")
    expect(button(page, "Forget limit of wh")).to_be_hidden()
    assert [group["name"] for group in daemon.get("/groups")] == ["other/one"]
