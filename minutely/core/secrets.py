"""Which values are secret, and how to read them."""

import re
from collections.abc import Mapping
from pathlib import Path

from minutely.core.checks import MAX_TEXT_BYTES
from minutely.errors import Refusal
from minutely.keeper.output import MIN_SECRET_LENGTH
from minutely.store.spec import Secret

SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASS|_PWD|CREDENTIAL", re.IGNORECASE)
# As in postgres://me:PASSWORD@db, and in a URL's query or a connection string.
PASSWORDS = (
    re.compile(r"://[^/@:\s]*:([^/\s]+)@"),
    re.compile(r"""password=['"]?([^&;'"\s]+)""", re.IGNORECASE),
)
SECRET_HEADER = re.compile(f"AUTH|COOKIE|{SECRET_NAME.pattern}", re.IGNORECASE)


def reveal(value: Secret) -> str:
    """A secret's file is read at each use, so it can be rotated."""
    if isinstance(value, str):
        return value
    try:
        if (path := Path(value.file)).stat().st_size <= MAX_TEXT_BYTES and path.is_file():
            return path.read_bytes().decode("utf-8-sig").removesuffix("\n").removesuffix("\r")
    except (OSError, ValueError) as error:
        raise Refusal(
            f"cannot read the secret {value.file}: {getattr(error, 'strerror', 'it is not UTF-8')}"
        ) from None
    raise Refusal(f"the secret {value.file} is no plain file of up to {MAX_TEXT_BYTES} bytes")


def secrets_in(env: Mapping[str, str]) -> list[str]:
    found = [value for name, value in env.items() if SECRET_NAME.search(name)]
    found += [
        password for form in PASSWORDS for value in env.values() for password in form.findall(value)
    ]
    return [value for value in found if len(value) >= MIN_SECRET_LENGTH]
