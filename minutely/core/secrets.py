"""A job's secrets: how they are read, which are masked in output, and how the API hides them."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from minutely.core.checks import MAX_TEXT_BYTES
from minutely.core.fields import FIELDS
from minutely.errors import Refusal, quoted
from minutely.store.spec import Call, ExplicitSecret, Secret, Spec

MASK = "***"
MIN_LENGTH = 4
SECRET_NAME = re.compile(
    "KEY|TOKEN|SECRET|PASS|CREDENTIAL|SIGNATURE|COOKIE|WEBHOOK|_PWD|_DSN|AUTH(?!OR)|AUTHORIZATION",
    re.IGNORECASE,
)
EMBEDDED_PASSWORDS = (
    re.compile(r"://[^/@:\s]*:([^/\s]+)@"),  # postgres://me:PASSWORD@db
    re.compile(r"https?://([^/@:\s]+):?@", re.IGNORECASE),  # https://TOKEN@example.com
    re.compile(r"""password=['"]?([^&;'"\s]+)""", re.IGNORECASE),  # host=db password=PASSWORD
)
PLAIN_HEADERS = {
    "accept",
    "accept-charset",
    "accept-encoding",
    "accept-language",
    "cache-control",
    "connection",
    "content-encoding",
    "content-language",
    "content-type",
    "host",
    "origin",
    "pragma",
    "user-agent",
}
FIELDS_WITH_SECRETS = [field.attribute for field in FIELDS.values() if field.holds_secrets]


# Reading a secret


def reveal(value: Secret) -> str:
    """The text of a secret. A file is read at each use, so that it can be rotated."""
    path = path_of(value)
    if path is not None:
        return read_file(path)
    return stored_text(value) or ""


def path_of(value: Secret) -> str | None:
    """The file that holds a secret, or None if the database holds it."""
    return None if isinstance(value, str) else value.file


def stored_text(value: Secret) -> str | None:
    """The text of a secret that the database holds, or None if a file holds it."""
    return value if isinstance(value, str) else value.secret


def read_file(path: str) -> str:
    """The content of a secret's file, without its last line break."""
    file = Path(path)
    try:
        # Reading a pipe or a device could block the scheduler.
        if file.stat().st_size > MAX_TEXT_BYTES or not file.is_file():
            raise Refusal(f"the secret {path} is no plain file of up to {MAX_TEXT_BYTES} bytes")
        text = file.read_bytes().decode("utf-8-sig")
    except OSError as error:
        raise Refusal(f"cannot read the secret {path}: {error.strerror}") from None
    except ValueError:
        raise Refusal(f"cannot read the secret {path}: it is not UTF-8") from None
    return text.removesuffix("\n").removesuffix("\r")


# What is masked in a run's output


def to_mask_in_env(env: Mapping[str, Secret], revealed: Mapping[str, str]) -> list[str]:
    """The texts to mask for a job's variables. `revealed` has the text of each variable."""
    explicit = [revealed[name] for name, value in env.items() if not isinstance(value, str)]
    return explicit + secrets_in(revealed)


def secrets_in(env: Mapping[str, str]) -> list[str]:
    """The values whose names mark them as secret, and the passwords within any value."""
    found = []
    for name, text in env.items():
        if SECRET_NAME.search(name):
            found.append(text)
        for pattern in EMBEDDED_PASSWORDS:
            found += pattern.findall(text)
    return [text for text in found if _is_worth_masking(text)]


def to_mask_in_headers(headers: Mapping[str, Secret], revealed: Mapping[str, str]) -> list[str]:
    """The texts to mask for a call's headers. `revealed` has the text of each header."""
    found = []
    for name, value in headers.items():
        text = revealed[name]
        # A response may echo the token of "Bearer TOKEN" without the word before it.
        last_word = text.rpartition(" ")[2]
        if not isinstance(value, str):
            found += [text, last_word]
        elif SECRET_NAME.search(name) or text.lower().startswith("bearer "):
            found += filter(_is_worth_masking, [text, last_word])
        elif name.lower() not in PLAIN_HEADERS and _is_worth_masking(text):
            found.append(text)
    return found


def _is_worth_masking(text: str) -> bool:
    """To mask every "1" or "true", as for USE_TOKEN=1, would only make the output unreadable."""
    return len(text) >= MIN_LENGTH and text.lower() not in ("true", "false")


# Write-only values in the API


class Place(NamedTuple):
    """Where a secret stands in a job."""

    field: str
    key: str | int | None  # Its name in a mapping, or its number in a list, from 1.


def masked(spec: Spec) -> Spec:
    """The job with a mask in place of each stored secret. The path of a file is no secret."""
    return _change_secrets(spec, _mask)


def restored(spec: Spec, old: Spec | None) -> Spec:
    """The job with each mask replaced by the secret of the old job that the mask stands for."""
    known = _secrets_by_place(old) if old else {}
    missing: list[Place] = []

    def restore(place: Place, value: Secret) -> Secret:
        source = _place_meant_by_mask(place, value)
        if source is None:
            return value
        kept = known.get(source)
        if kept is None:
            missing.append(source)
            return value
        if isinstance(kept, str) and not isinstance(value, str):
            return ExplicitSecret(secret=kept)
        return kept

    result = _change_secrets(spec, restore)
    if missing:
        names = ", ".join(map(_describe, missing[:20]))
        message = f"{names} is masked, but has no value to keep; send one"
        raise Refusal(message, field=missing[0].field)
    return result


def erased(spec: Spec, may_still_report: bool) -> Spec:
    """What is kept of a deleted job. Its notify and ping URLs stay only if a run needs them."""
    http = replace(spec.http, headers={}) if spec.http else None
    spec = replace(spec, env={}, http=http)
    return spec if may_still_report else replace(spec, notify=(), ping=None)


def _mask(place: Place, value: Secret) -> Secret:
    if path_of(value) is not None:
        return value
    # In a list the masks are numbered, so that a client can drop one item and keep the others.
    mask = f"{MASK}{place.key}" if isinstance(place.key, int) else MASK
    return mask if isinstance(value, str) else ExplicitSecret(secret=mask)


def _place_meant_by_mask(place: Place, value: Secret) -> Place | None:
    """None if the value is no mask."""
    text = stored_text(value) or ""
    if not isinstance(place.key, int):
        return place if text == MASK else None
    if not text.startswith(MASK):
        return None
    number = text.removeprefix(MASK)
    return Place(place.field, int(number) if re.fullmatch("[0-9]{1,4}", number) else MASK)


def _describe(place: Place) -> str:
    if place.key is None:
        return place.field
    key = f"{MASK}{place.key}" if isinstance(place.key, int) else place.key
    return f"{place.field} {quoted(key)}"


def _secrets_by_place(spec: Spec) -> dict[Place, Secret]:
    found: dict[Place, Secret] = {}
    _change_secrets(spec, found.setdefault)
    return found


Change = Callable[[Place, Secret], Secret | None]


def _change_secrets(spec: Spec, change: Change) -> Spec:
    """Pass each secret of a job through `change`, which may return None to drop it."""
    changed = {}
    for field in FIELDS_WITH_SECRETS:
        value = getattr(spec, field)
        if value:
            changed[field] = _change_field(field, value, change)
    return replace(spec, **changed) if changed else spec


def _change_field(field: str, value: Any, change: Change) -> Any:
    if isinstance(value, Call):
        return replace(value, headers=_change_field(field, value.headers, change))
    if isinstance(value, dict):
        named = {name: change(Place(field, name), item) for name, item in value.items()}
        return {name: item for name, item in named.items() if item is not None}
    if isinstance(value, tuple):
        items = [change(Place(field, number), item) for number, item in enumerate(value, 1)]
        return tuple(item for item in items if item is not None)
    return change(Place(field, None), value)
