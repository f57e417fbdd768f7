"""Signatures, by which a receiver can tell that a call or an alert came from this daemon.

They follow Standard Webhooks (https://www.standardwebhooks.com), which has a library for receivers
in most languages.
"""

import hashlib
import hmac
import time
from base64 import b64decode, b64encode
from collections.abc import Sequence

from minutely import log
from minutely.errors import Refusal
from minutely.http.outgoing import Request
from minutely.settings import configured_token

VARIABLE = "MINUTELY_SIGNING_KEY"
KEY_PREFIX = "whsec_"
MIN_KEY_BYTES = 24
MAX_KEY_BYTES = 64


class Signer:
    """Signs a request once with each key. While a key is rotated, either one then verifies it."""

    def __init__(self, keys: Sequence[bytes] = ()) -> None:
        self._macs = [hmac.new(key, digestmod=hashlib.sha256) for key in keys]

    def sign(self, request: Request, message_id: str) -> Request:
        """Add the signature's headers, or none if there is no key.

        `message_id` is the same for all attempts. The timestamp is that of this attempt, since a
        receiver refuses an old one.
        """
        if not self._macs:
            return request
        timestamp = str(int(time.time()))
        content = f"{message_id}.{timestamp}.".encode() + (request.body or b"")
        signed = {
            "webhook-id": message_id,
            "webhook-timestamp": timestamp,
            "webhook-signature": " ".join(_signature(mac, content) for mac in self._macs),
        }
        others = {
            name: value for name, value in request.headers.items() if name.lower() not in signed
        }
        return request._replace(headers=others | signed)


def configured_signer() -> Signer:
    """Read the keys from the environment. A bad key is refused, and the refusal never quotes it."""
    texts = (configured_token(VARIABLE) or "").split()
    log.hide(text.removeprefix(KEY_PREFIX) for text in texts)
    return Signer([_decode_key(text, number) for number, text in enumerate(texts, 1)])


def _decode_key(text: str, number: int) -> bytes:
    try:
        key = b64decode(text.removeprefix(KEY_PREFIX), validate=True)
    except ValueError:
        key = b""
    if not text.startswith(KEY_PREFIX) or not MIN_KEY_BYTES <= len(key) <= MAX_KEY_BYTES:
        raise Refusal(
            f"key {number} of {VARIABLE} is not {KEY_PREFIX} followed by {MIN_KEY_BYTES} to "
            f"{MAX_KEY_BYTES} bytes in base64; "
            f"make one with: echo {KEY_PREFIX}$(openssl rand -base64 32)"
        )
    return key


def _signature(keyed_mac: hmac.HMAC, content: bytes) -> str:
    mac = keyed_mac.copy()
    mac.update(content)
    return "v1," + b64encode(mac.digest()).decode()
