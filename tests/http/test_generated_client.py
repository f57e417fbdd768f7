"""A client that openapi-python-client generates from /openapi.json does the everyday work."""

import importlib
import io
import json
import subprocess
import sys

import pytest


@pytest.fixture
def generated(daemon, tmp_path, monkeypatch):
    """Gives a function that imports a module of the generated package."""
    pytest.importorskip("openapi_python_client")
    document = tmp_path / "openapi.json"
    document.write_bytes(daemon.request("GET", "/openapi.json").body)
    config = tmp_path / "config.json"
    # The hooks only reformat the code. The generator knows no YAML, which GET /export returns.
    settings = {"post_hooks": [], "content_type_overrides": {"application/yaml": "text/plain"}}
    config.write_text(json.dumps(settings))
    command = [sys.executable, "-m", "openapi_python_client", "generate", "--meta", "none"]
    command += ["--path", document, "--config", config, "--output-path", tmp_path / "generated"]
    result = subprocess.run([*command, "--fail-on-warning"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    monkeypatch.syspath_prepend(tmp_path)
    return lambda name: importlib.import_module(f"generated.{name}")


def test_a_generated_client_creates_changes_runs_and_deletes_a_job(daemon, generated):
    models = generated("models")
    token = (daemon.data / "token").read_text().strip()

    def call(operation, *arguments, **options):
        response = generated(f"api.default.{operation}").sync_detailed(
            *arguments, client=client, **options
        )
        assert response.status_code < 300, response.content
        return response.parsed

    # The client must not use a proxy that this machine may have.
    options = {"trust_env": False}
    with generated("client").AuthenticatedClient(daemon.url, token, httpx_args=options) as client:
        spec = models.Spec(name="greet", cron="@daily", exec_="echo hello", retries=3)
        job = call("create_jobs", body=spec, idempotency_key="1")
        assert (job.id, job.timezone, job.except_) == (1, "UTC", [])
        assert call("create_jobs", body=spec, idempotency_key="1") == job

        changed = call("change_job", "greet", body=models.JobChange(paused=True))
        assert (changed.paused, changed.retries, changed.cron) == (True, 3, "@daily")
        [changed] = call("change_jobs", body=[models.BatchItem(id=job.id, note="mine")])
        assert (changed.note, changed.paused, changed.retries) == ("mine", True, 3)

        run = call("run_job", "greet", body=models.RunRequest())
        daemon.wait({"id": run.id})
        assert call("show_run", str(run.id)).state == "succeeded"
        assert call("show_output", str(run.id)) == "hello\n"
        assert [each.last.id for each in call("list_jobs")] == [run.id]

        assert call("delete_job", "greet").id == job.id
        assert call("list_jobs") == []

        file = generated("types").File(io.BytesIO(b"@daily echo hello\n"))
        assert [each.cron for each in call("put_crontab", body=file)] == ["@daily"]
        assert "echo hello" in call("export_jobs")


def test_no_schema_has_a_default_or_the_title_of_another(lite):
    """A generator sends each default as a value, and drops a schema whose title is taken."""
    document = lite.get("/openapi.json")
    assert '"default":' not in json.dumps(document)
    schemas = document["components"]["schemas"]
    assert {name: schema["title"] for name, schema in schemas.items()} == {
        name: name for name in schemas
    }
