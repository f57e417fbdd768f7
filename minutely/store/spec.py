"""A job as users define it. docs/api.md explains each field."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from minutely.schedule import rules

MAX_SHARDS = 1000

Label = Annotated[str, Meta(min_length=1, max_length=128)]
Id = Annotated[int, Meta(ge=1, lt=2**53)]
Priority = Annotated[int, Meta(ge=-1000, le=1000)]
ShardCount = Annotated[int, Meta(ge=1, le=MAX_SHARDS)]
ShardTexts = Annotated[tuple[str, ...], Meta(min_length=1, max_length=MAX_SHARDS)]


class SecretFile(Struct, forbid_unknown_fields=True, frozen=True):
    file: Annotated[str, Meta(min_length=1, max_length=4096)]


Secret = str | SecretFile


class Call(Struct, forbid_unknown_fields=True):
    url: str
    method: Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"] | None = None
    headers: dict[str, Secret] = {}
    body: Any = None

    @property
    def verb(self) -> str:
        return self.method or ("GET" if self.body is None else "POST")


class Spec(Struct, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    exec: (
        Annotated[str, Meta(min_length=1)] | Annotated[tuple[str, ...], Meta(min_length=1)] | None
    ) = None
    http: Call | None = None
    cron: str | None = None
    name: Label | None = None
    project: Label | None = None
    note: str | None = None
    timezone: str = ""
    shell: str = "/bin/sh"
    env: dict[str, Secret] = {}
    cwd: str | None = None
    user: Label | None = None
    paused: bool = False
    timeout: int | float | None = None
    retries: Annotated[int, Meta(ge=0, le=100)] = 0
    retry_delay: int | float = 10
    overlap: Literal["skip", "wait", "replace", "allow"] = "skip"
    catchup: Literal["once", "none", "all"] = "once"
    jitter: int | float = 0
    group: Label | None = None
    priority: Priority = 0
    after: Annotated[tuple[Id | Label, ...], Meta(max_length=2000)] = ()
    on: Literal["success", "failure", "always"] = "success"
    when: str | None = None
    shards: ShardCount | ShardTexts = 1
    failover: bool = False
    nodes: Annotated[tuple[Label, ...], Meta(max_length=100)] = ()
    notify: Annotated[tuple[Secret, ...], Meta(max_length=10)] | None = None
    ping: Secret | None = None

    @property
    def schedule(self) -> rules.Schedule:
        return rules.parse(self.cron or "@manual", self.timezone)


class JobChange(Struct):
    """Some of a job's fields."""
