import pytest

from tests.support.processes import confined, installed


@pytest.mark.parametrize("model", [[], ["unheard-of"]], ids=["at its defaults", "with an unknown model"])
@pytest.mark.parametrize("api", ["responses", "chat"])
async def test_codex_makes_gateway_calls_its_own_and_both_and_approves(tmp_path, api, model):
    await confined("tests.clients.codex_session", installed("codex"), str(tmp_path), api, *model)
