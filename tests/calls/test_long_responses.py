"""A call's response is its output, and is kept whole up to the job's `output_limit`."""

BODY = b"".join(b"line %d\n" % number for number in range(60_000))


def test_a_long_response_is_kept_whole_and_masked(app, sites):
    site = sites(lambda handler: handler.reply(body=BODY + b"canary-key\n" + BODY))
    run = app.execute(None, http={"url": site.url, "headers": {"X-Key": "canary-key"}})
    assert app.output(run) == BODY + b"***\n" + BODY


def test_beyond_the_limit_the_start_and_the_end_are_kept(lite, sites, receivers):
    site = sites(lambda handler: handler.reply(500, BODY))
    hook = receivers()
    output = lite.output(lite.execute(None, http=site.url, output_limit=2000, notify=hook.url))
    assert output.startswith(BODY[:1000]) and output.endswith(BODY[-1000:])
    assert b"%d bytes left out" % (len(BODY) - 2000) in output
    (alert,) = lite.until(lambda: hook.got)
    assert alert["output"] == "".join(BODY.decode().splitlines(keepends=True)[-20:])
