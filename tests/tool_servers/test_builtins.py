import os
import sys

import pytest
from aiohttp import web

from tests.support.gateways import rule, rules
from tests.support.processes import is_alive
from tests.support.servers import Server, eventually


@pytest.fixture
def builtin(serve):
    async def start(name, *listed, **options):
        return await serve(
            tool_servers={"it": {"type": "builtin", "name": name, **options}}, permissions=rules(*listed)
        )

    return start


class OpenMeteo(Server):
    """Has the shapes in Open-Meteo's docs: no `results` for no match, and a 400 with a `reason`."""

    PLACES = (
        (
            "en",
            {
                "name": "Paris",
                "latitude": 48.9,
                "longitude": 2.3,
                "country": "France",
                "population": 2_000_000,
            },
        ),
        (
            "en",
            {"name": "Paris", "latitude": 33.7, "longitude": -95.6, "admin1": "Texas", "population": 25_000},
        ),
        ("zh", {"name": "北京市", "latitude": 39.9, "longitude": 116.4}),
        ("ru", {"name": "Москва", "latitude": 55.8, "longitude": 37.6}),
        ("en", {"name": "Offworld", "latitude": 99, "longitude": 0}),
    )

    def routes(self):
        return [web.get("/search", self._search), web.get("/forecast", self._forecast)]

    async def _search(self, request):
        wanted = request.query["language"], request.query["name"]
        found = [place for language, place in self.PLACES if (language, place["name"]) == wanted]
        return web.json_response({"generationtime_ms": 0.5} | ({"results": found} if found else {}))

    async def _forecast(self, request):
        if (latitude := float(request.query["latitude"])) > 90:
            return web.json_response({"error": True, "reason": "Latitude is out of range"}, status=400)
        degrees = latitude + 100 * (request.query["temperature_unit"] == "fahrenheit")
        return web.json_response(
            {"current": {"time": "2026-01-01T12:00", "temperature_2m": degrees, "weather_code": 3}}
        )


async def test_weather(builtin, started):
    site = await started(OpenMeteo())
    gateway = await builtin(
        "weather", geocoding_url=site.url + "/search", forecast_url=site.url + "/forecast"
    )
    for city, degrees in [("Paris", 48.9), ("Paris, Texas", 33.7), ("北京", 39.9), ("Москва", 55.8)]:
        report = (await gateway.tool("get_weather", city=city)).json
        assert (report["temperature"], report["conditions"]) == (degrees, "overcast")
    assert (await gateway.tool("get_weather", city="Paris", unit="fahrenheit")).json["temperature"] == 148.9
    unsure = (await gateway.tool("get_weather", city="Paris, TX")).json["error"]["message"]
    assert "No place fits" in unsure and "Paris, Texas" in unsure
    assert "No place named" in (await gateway.tool("get_weather", city="Xyzzy")).text
    assert "out of range" in (await gateway.tool("get_weather", city="Offworld")).text
    await site.stop()
    assert "can't be reached" in (await gateway.tool("get_weather", city="Paris")).text


async def test_http_keeps_off_loopback_however_it_is_spelled(builtin, shop):
    gateway = await builtin("http")
    for host in ("127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"):
        assert (await gateway.tool("http_request", url=f"http://{host}:{shop.port}/")).status in (422, 502)
    assert shop.other == []


async def test_http_checks_each_redirect_and_asks_before_writing(builtin, shop):
    gateway = await builtin("http", allowed_hosts=["127.0.0.1"])
    assert (await gateway.tool("http_request", url=shop.url + "/a?to=/b")).json == {"path": "/b"}
    assert (
        await gateway.tool("http_request", url=f"{shop.url}/c?to=http://localhost:{shop.port}/d")
    ).status == 502
    assert (await gateway.tool("http_request", url=shop.url + "/e", method="post")).status == 403
    assert [path.partition("?")[0] for _, path, _ in shop.other] == ["/a", "/b", "/c"]


async def test_the_filesystem_has_no_way_out_and_rules_see_the_resolved_path(builtin, tmp_path):
    root = tmp_path / "root"
    (root / "private").mkdir(parents=True)
    (tmp_path / "outside").write_text("secret")
    (root / "private/key").write_text("secret")
    (root / "out").symlink_to(tmp_path)
    (root / "alias").symlink_to(root / "private")
    os.mkfifo(root / "pipe")
    gateway = await builtin(
        "filesystem", rule("deny", "read_file", "args.path.startsWith('private/')"), root=str(root)
    )
    for path in ("../outside", str(tmp_path / "outside"), "out/outside", "a\0b"):
        assert (await gateway.tool("read_file", path=path)).status == 422
    for path in ("private/key", "./x/../private/key", "alias/key"):
        assert (await gateway.tool("read_file", path=path)).status == 403
    assert "not a file" in (await gateway.tool("read_file", path="pipe")).text


async def test_files_are_written_read_listed_and_deleted(builtin, tmp_path):
    gateway = await builtin("filesystem", rule("allow", "write_file"), root=str(tmp_path))
    await gateway.tool("write_file", path="a/b.txt", content="héllo")
    assert (await gateway.tool("read_file", path="a/b.txt")).text == "héllo"
    assert (await gateway.tool("list_directory")).text == "a/"
    assert (await gateway.tool("delete_file", path="a/b.txt")).status == 403
    gateway = await builtin("filesystem", rule("allow", "delete_file"), root=str(tmp_path))
    await gateway.tool("delete_file", path="a/b.txt")
    assert list((tmp_path / "a").iterdir()) == []


async def test_the_shell_has_no_shell_and_no_secrets(builtin, monkeypatch):
    monkeypatch.setenv("GATEWAY_SECRET", "hush")
    gateway = await builtin("shell", rule("allow", "run_command"), allowed_commands=["echo", "env"])
    assert (await gateway.tool("run_command", command="echo", args=["$HOME; ls"])).json[
        "stdout"
    ] == "$HOME; ls\n"
    assert "hush" not in (await gateway.tool("run_command", command="env")).text
    assert (await gateway.tool("run_command", command="/bin/echo")).status == 422


async def test_a_time_out_ends_the_whole_process_group(builtin, tmp_path):
    options = {"allowed_commands": [sys.executable], "cwd": str(tmp_path), "timeout": 2}
    gateway = await builtin("shell", rule("allow", "run_command"), **options)
    script = (
        "import subprocess as s; p = s.Popen(['sleep', '600']); print(p.pid, file=open('pid', 'w')); p.wait()"
    )
    assert (await gateway.tool("run_command", command=sys.executable, args=["-c", script])).status == 504
    await eventually(lambda: not is_alive(int((tmp_path / "pid").read_text())))
