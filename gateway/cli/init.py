from importlib.resources import files
from pathlib import Path

import click

from gateway.cli.schema import schema_text
from gateway.config.loader import DEFAULT_FILE

_SCHEMA_FILE = Path("gateway.schema.json")  # the template's first line names it


@click.command()
def init() -> None:
    """Write a commented gateway.yaml, and its schema for your editor."""
    try:
        with DEFAULT_FILE.open("xb") as file:
            file.write(files("gateway.config").joinpath("template.yaml").read_bytes())
        _SCHEMA_FILE.write_bytes(schema_text())
    except OSError as error:
        raise click.ClickException(f"{error.filename} was not written: {error.strerror}.") from None
    click.echo(f"Wrote {DEFAULT_FILE}. Edit it, then run `tool-gateway check` and `tool-gateway serve`.")
