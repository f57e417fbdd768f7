def test_a_file_is_read_at_each_use_and_its_value_is_never_stored(app):
    secret = app.folder / "secret"
    job = app.add('printf %s "$WORD" > seen; echo "<$WORD>"', env={"WORD": {"file": str(secret)}})
    assert job["env"] == {"WORD": {"file": str(secret)}}
    for content, value in [
        ("canary-one\n", "canary-one"),
        ("canary 2\n\n", "canary 2\n"),
        ("tiny\r\n", "tiny"),
    ]:
        secret.write_bytes(content.encode())
        run = app.wait(app.fire(job))
        assert ((app.folder / "seen").read_text(), app.output(run)) == (value, b"<***>\n")
    stored = [path.read_bytes() for path in (app.folder / "data").iterdir() if path.is_file()]
    assert b"canary" not in b"".join(stored)


def test_a_missing_file_fails_the_run_and_names_the_path(app, sites):
    site, missing = sites(), {"file": str(app.folder / "missing")}
    command = app.add("touch ran", env={"KEY": missing})
    call = app.add(None, http={"url": site.url, "headers": {"Key": missing}})
    for run in (app.wait(app.fire(command)), app.wait(app.fire(call))):
        assert (run["state"], run["cause"], missing["file"] in run["reason"]) == (
            "failed",
            "unstartable",
            True,
        )
    assert not site.calls and not (app.folder / "ran").exists()


def test_a_file_that_cannot_be_a_header_fails_the_run_without_showing_it(lite, sites):
    site, secret = sites(), lite.folder / "secret"
    secret.write_text("canary\nX-Other: 1")
    run = lite.wait(
        lite.fire(lite.add(None, http={"url": site.url, "headers": {"Key": {"file": str(secret)}}}))
    )
    assert (run["state"], "canary" in run["reason"], site.calls) == ("failed", False, [])


def test_the_urls_of_alerts_and_pings_may_be_in_files(app, sites):
    site = sites()
    for name in ("notify", "ping"):
        (app.folder / name).write_text(f"{site.url}/{name}\n")
    app.execute(
        "false",
        notify=[{"file": str(app.folder / "notify")}],
        ping={"file": str(app.folder / "ping")},
    )
    app.until(lambda: sorted(site.paths()) == ["/notify", "/ping/1", "/ping/start"])
