"""What the workers of one `serve` share."""

import secrets
from dataclasses import dataclass, field
from mmap import mmap

from gateway.app.reloading import ConfigSource
from gateway.server.shared.worker_signals import new_shared_memory


@dataclass(frozen=True)
class Replica:
    source: ConfigSource = field(default_factory=ConfigSource)
    via: str = field(default_factory=lambda: f"1.1 tool-gateway-{secrets.token_hex(6)}")
    spare_admin_key: str = field(default_factory=lambda: secrets.token_urlsafe(24), repr=False)
    is_for_one_command: bool = False  # it will soon be gone, so it starts no deferred call
    demo_questions: tuple[str, ...] = ()
    signal_memory: mmap = field(default_factory=new_shared_memory)
