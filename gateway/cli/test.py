"""`tool-gateway test`: what the rules say of each of a file's cases, against what it expects."""

import tempfile
from pathlib import Path

import click

from gateway.app.serving import run
from gateway.cli.common import config_option, own_gateway, show
from gateway.config import Settings, load
from gateway.config.document import Document
from gateway.core.errors import SetupError
from gateway.core.jsontext import Json, dumps, loads

_EXPECTATIONS = ("allow", "ask", "deny")


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@config_option
def test(file: Path, config: Path | None) -> None:
    """Put the cases in FILE before the rules. No call is sent."""
    cases, settings = _read_cases(file), load(config)
    with tempfile.TemporaryDirectory() as folder:  # so that it runs in CI, and touches nothing that is stored
        problems = run(_try(cases, settings.model_copy(update={"store": f"{folder}/state.db"})))
    for problem in problems:
        show(f"Failed: {problem}", fg="red")
    show(f"{len(cases) - len(problems)} of {len(cases)} cases passed.", fg="red" if problems else "green")
    raise SystemExit(1 if problems else 0)


def _read_cases(file: Path) -> list[Json]:
    document = Document(str(file), file.read_bytes())
    if not isinstance(document.value, list) or not document.value:
        raise SetupError(document.mistake((), "must be a list of cases"))
    for at, case in enumerate(document.value):
        if not isinstance(case, dict) or case.get("expect") not in _EXPECTATIONS:
            raise SetupError(
                document.mistake((at,), f"needs `expect`, as one of: {', '.join(_EXPECTATIONS)}")
            )
        case.setdefault("name", f"the case on line {document.locate((at,))[0]}")
    return list(document.value)


async def _try(cases: list[Json], settings: Settings) -> list[str]:
    problems = []
    async with own_gateway(settings) as client:
        for case in cases:
            question = {name: value for name, value in case.items() if name not in ("name", "expect")}
            async with client.post("explain", data=dumps(question)) as response:
                if problem := _problem_with(case, loads(await response.read())):
                    problems.append(f"{case['name']}: {problem}")
    return problems


def _problem_with(case: Json, answer: Json) -> str | None:
    if "error" in answer:
        return str(answer["error"]["message"])
    if answer["invalid"]:  # or a misspelt argument would pass for a denial, and prove nothing
        return f"its arguments are not valid. {answer['reason']}"
    if answer["action"] == case["expect"]:
        return None
    cause = answer["rule"] or answer["reason"] or "the default"
    return f"expected {case['expect']}, got {answer['action']} ({cause})"
