import platform

import pytest

from tests.support.processes import NODE_MODULES, confined, installed


@pytest.mark.parametrize("api", ["messages", "chat"])
async def test_claude_code_calls_remembers_approves_and_resends(tmp_path, api):
    processor = {"x86_64": "x64", "aarch64": "arm64"}.get(platform.machine())
    binary = installed(str(NODE_MODULES / f"@anthropic-ai/claude-code-linux-{processor}/claude"))
    await confined("tests.clients.claude_code_session", binary, str(tmp_path), api)
