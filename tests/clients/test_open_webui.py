import os

import pytest

from tests.support.processes import confined, installed


@pytest.mark.skipif("OPEN_WEBUI" not in os.environ, reason="set OPEN_WEBUI to the `open-webui` command")
async def test_two_people_use_open_webui_in_chromium(tmp_path):
    await confined(
        "tests.clients.open_webui_session", os.environ["OPEN_WEBUI"], installed("chromium"), str(tmp_path)
    )
