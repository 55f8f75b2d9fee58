"""The `tool-gateway` command: one file for each subcommand, imported only when it is wanted."""

import gc
import importlib
import sys
from typing import Any

import click

from gateway.core.errors import SetupError

_COMMANDS = (
    "serve",
    "check",
    "test",
    "call",
    "ask",
    "approvals",
    "replay",
    "audit",
    "backup",
    "restore",
    "demo",
    "stand-in",
    "init",
    "schema",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        name = cmd_name.replace("-", "_")
        command: click.Command = getattr(importlib.import_module(f"gateway.cli.{name}"), name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        gc.set_threshold(20_000, 10, 10)  # at Python's 700 it runs all the time, and finds next to nothing
        try:
            return super().invoke(ctx)
        except SetupError as error:
            raise click.ClickException(str(error)) from None


@click.group("tool-gateway", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="tool-gateway")
def main() -> None:
    """An OpenAI-compatible proxy that validates, permits and runs the model's tool calls."""
    sys.set_int_max_str_digits(100_000)  # store format 1 may hold them
    sys.setswitchinterval(0.0005)  # while a thread computes, the loop waits this long at each system call
