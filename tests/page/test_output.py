"""Long output: it opens at its end, and can be paged, searched and downloaded."""

from pathlib import Path

from page.browsing import button, expect, field, press, visit

LINES = 300_000


def is_at_the_end(log):
    return log.evaluate("log => log.scrollTop + log.clientHeight >= log.scrollHeight - 2")


def test_long_output_is_read_searched_and_downloaded_with_a_token(daemons, page):
    token = "t" * 30
    daemon = daemons(env={"MINUTELY_TOKEN": token}).start()
    daemon.headers = {"Authorization": f"Bearer {token}"}
    daemon.execute(f"seq -f 'line %.0f €€' {LINES}")
    whole = "".join(f"line {number} €€\n" for number in range(1, LINES + 1))
    addresses = []
    page.on("request", lambda request: addresses.append(request.url))
    visit(page, daemon, "runs/1")
    field(page, "Token").fill(token)
    press(page, "Sign in")
    log = page.get_by_role("log")
    expect(log).to_contain_text(f"line {LINES} ")
    assert is_at_the_end(log)
    seen = log.text_content()
    assert len(seen) < 70_000
    for _ in range(4):
        shown = log.text_content()
        press(page, "Earlier")
        expect(log).not_to_contain_text(shown[-40:])
        seen = log.text_content() + seen
    assert whole.endswith(seen)

    press(page, "Start")
    expect(log).to_contain_text("line 1 ")
    seen = log.text_content()
    for _ in range(4):
        shown = log.text_content()
        press(page, "Later")
        expect(log).not_to_contain_text(shown[:40])
        seen += log.text_content()
    assert whole.startswith(seen)

    field(page, "Search the output").fill("LINE 1234")
    page.keyboard.press("Enter")
    expect(page.locator(".match")).to_have_count(100)
    press(page, "Search on")
    expect(page.locator(".match")).to_have_count(11)
    button(page, "line 123499 €€").press("Enter")
    expect(log.locator("mark")).to_have_text("line 123499 €€")
    expect(log.locator("mark")).to_be_in_viewport()
    assert log.text_content() in whole

    with page.expect_download() as download:
        press(page, "Download")
    assert Path(download.value.path()).read_text() == whole
    assert not any(token in address for address in addresses)


def test_a_flood_is_followed_at_its_end_unless_the_user_is_reading(daemon, page):
    wait = "until [ -e {} ]; do sleep 0.1; done"
    command = f"echo ready; {wait.format('a')}; seq 200000; {wait.format('b')}; seq 500000 700000"
    daemon.fire(daemon.add(command))
    visit(page, daemon, "runs/1")
    log = page.get_by_role("log")
    expect(log).to_have_text("ready")
    (daemon.folder / "a").touch()
    expect(log).to_contain_text("200000")
    assert is_at_the_end(log)
    assert len(log.text_content()) <= 300_000
    log.evaluate("log => { log.scrollTop = 0; }")
    (daemon.folder / "b").touch()
    expect(page.locator(".heading .badge")).to_have_text("succeeded")
    expect(button(page, "End")).to_be_enabled()
    assert log.evaluate("log => log.scrollTop") == 0
    press(page, "End")
    expect(log).to_contain_text("700000")


def test_a_search_and_its_matches_fit_a_phone(daemon, phone):
    daemon.execute("seq -f 'a-line-too-long-for-the-screen-of-a-phone-%0300.0f' 1000")
    visit(phone, daemon, "runs/1")
    field(phone, "Search the output").fill("line")
    button(phone, "Search").tap()
    first, second = (phone.locator(".match").nth(index) for index in (0, 1))
    first.tap()
    expect(phone.locator("mark")).to_contain_text(first.text_content())
    assert first.evaluate("match => match.scrollHeight <= match.clientHeight")
    assert second.bounding_box()["y"] > first.bounding_box()["y"]
    assert phone.locator("html").evaluate("root => root.scrollWidth") == 360
