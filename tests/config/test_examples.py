import os
import shutil
from pathlib import Path

import pytest

from tests.support.gateways import cli
from tests.support.processes import ROOT, installed, redis
from tests.support.wiki import Wiki


@pytest.mark.parametrize("example", sorted((ROOT / "config").glob("*.yaml")), ids=lambda path: path.name)
async def test_each_example_checks_without_a_warning(example, started, tmp_path):
    folders = [str(Path(installed(name)).parent) for name in ("mcp-server-time", "playwright-mcp")]
    variables = {"PATH": os.pathsep.join([*folders, os.environ["PATH"]]), "HOME": str(tmp_path)}
    variables |= {"WIKI_URL": (await started(Wiki())).url + "/mcp", "GATEWAY_SECRET_KEY": "s" * 32}
    shutil.copytree(example.parent, tmp_path, dirs_exist_ok=True)  # a sign-in's store lies beside the file
    (tmp_path / "secrets").mkdir()
    (tmp_path / "secrets/admin_key").write_text("admin-secret\n")
    variables |= {"OPENAI_API_KEY": "sk-openai", "ANTHROPIC_API_KEY": "sk-anthropic"}
    code, output = await cli("check", "--config", example.name, cwd=tmp_path, **variables)
    assert code == 0 and "Warning" not in output.replace("Warning: tool server `wiki` needs a sign-in", ""), (
        output
    )


async def test_the_deployments_file_checks(started, tmp_path):
    store = f"redis://127.0.0.1:{(await started(redis(tmp_path))).port}"
    variables = {"GATEWAY_STORE": store, "GATEWAY_ADMIN_KEY": "a", "GATEWAY_KEY": "b"}
    code, output = await cli(
        "check", "--config", str(ROOT / "deploy/gateway.yaml"), cwd=tmp_path, **variables
    )
    assert code == 0, output
