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
    expect(page.locator(".reason")).to_contain_text("node")
    expect(page.locator(".reason")).not_to_contain_text("slot")
    follow(page, "Nodes")
    press(page, "Enable daemon")
    assert daemon.wait({"id": 1})["state"] == "succeeded"


def test_groups_get_no_twin_and_can_be_removed(daemon, page):
    daemon.ok("PUT", "/groups/wh", {"limit": 5})
    visit(page, daemon, "nodes")
    press(page, "New group")
    field(page, "Name").fill("wh ")
    press(page, "Save")
    expect(page.get_by_role("dialog")).to_contain_text("That name is taken")
    field(page, "Name").fill(" other/one ")
    press(page, "Save")
    expect(button(page, "Remove other/one")).to_be_visible()
    assert [(group["name"], group["limit"]) for group in daemon.get("/groups")] == [
        ("other/one", 1),
        ("wh", 5),
    ]
    press(page, "Remove wh")
    press(page, "Remove")
    expect(button(page, "Remove wh")).to_be_hidden()
    assert [group["name"] for group in daemon.get("/groups")] == ["other/one"]
