import pytest

from tests.support.processes import confined, installed


@pytest.mark.parametrize("model", [[], ["unheard-of"]], ids=["at its defaults", "with an unknown model"])
@pytest.mark.parametrize("api", ["responses", "chat"])
async def test_codex_makes_gateway_calls_its_own_and_both_and_approves(tmp_path, api, model):
    await confined("tests.clients.codex_session", installed("codex"), str(tmp_path), "calls", api, *model)


@pytest.mark.parametrize("api", ["responses", "chat"])
async def test_codex_keeps_memory_and_rules_through_an_interrupt_and_a_compaction(tmp_path, api):
    await confined("tests.clients.codex_session", installed("codex"), str(tmp_path), "history", api)


async def test_codex_lists_and_calls_as_an_mcp_client(tmp_path):
    await confined(
        "tests.clients.codex_session", installed("codex"), str(tmp_path), "mcp", "responses", "unheard-of"
    )
