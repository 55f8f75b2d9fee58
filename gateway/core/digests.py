"""The one hash by which values are known in the store. A change to it changes the stored format."""

import hashlib
from typing import Any

from gateway.core.jsontext import dumps

DIGEST_LENGTH = 32


def digest(value: Any) -> str:
    return hashlib.sha256(dumps(value, sort=True)).hexdigest()[:DIGEST_LENGTH]
