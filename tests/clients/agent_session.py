"""A conversation with the real pi, opencode, Continue or CrewAI. None of them is installed for CI.

Between the turns the date changes, and so does a file in the client's git repository.

python -m tests.clients.agent_session pi|opencode|continue PATH_OF_THE_COMMAND
python -m tests.clients.agent_session crewai PATH_OF_ITS_PYTHON
"""

import json

from tests.clients.stage import converse_in_confinement, launch, output_of, stage
from tests.clients.terminal_session import answer
from tests.support.servers import Model

CREW = """
import json, os, pathlib, sys
from crewai import LLM, Agent

file = pathlib.Path("history.json")
history = json.loads(file.read_text()) if file.exists() else []
history.append({"role": "user", "content": sys.argv[1]})
model = LLM(model="openai/model", base_url=os.environ["URL"], api_key="dummy")
said = Agent(role="a clerk", goal="to help", backstory="You work in a shop.", llm=model).kickoff(history).raw
file.write_text(json.dumps([*history, {"role": "assistant", "content": said}]))
print(said)
"""


def write(path, settings):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(settings))


def pi(home, url):
    provider = {"baseUrl": url, "api": "openai-completions", "apiKey": "dummy", "models": [{"id": "model"}]}
    write(home / ".pi/agent/models.json", {"providers": {"gateway": provider}})
    return ["--model", "gateway/model", "-p"], ["--continue"], {"PI_OFFLINE": "1", "PI_TELEMETRY": "0"}


def opencode(home, url):
    options = {"baseURL": url, "apiKey": "dummy"}
    provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"model": {}}}
    write(home / "opencode.json", {"provider": {"gateway": provider}, "model": "gateway/model"})
    off = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
    return (
        ["run"],
        ["--continue"],
        {f"OPENCODE_DISABLE_{name}": "1" for name in off} | {"npm_config_offline": "true"},
    )


def continue_cli(home, url):
    model = {"name": "model", "provider": "openai", "model": "model", "apiBase": url, "apiKey": "dummy"}
    write(home / "config.yaml", {"name": "gateway", "version": "1", "schema": "v1", "models": [model]})
    quiet = {"CONTINUE_CLI_ENABLE_TELEMETRY": "0", "CONTINUE_METRICS_ENABLED": "0"}
    return ["--config", str(home / "config.yaml"), "-p"], ["--resume"], quiet


def crewai(_, url):
    quiet = {
        "CREWAI_DISABLE_TELEMETRY": "true",
        "CREWAI_TRACING_ENABLED": "false",
        "OTEL_SDK_DISABLED": "true",
    }
    return ["-c", CREW], [], quiet | {"URL": url}


async def converse(name, command, home):
    await output_of(await launch("git", "init", "--quiet", home=home))
    model = Model()
    model.improvise = answer
    async with stage(model, home) as (gateway, shop):
        set_up = {"pi": pi, "opencode": opencode, "continue": continue_cli, "crewai": crewai}[name]
        flags, resume, variables = set_up(home, gateway.url + "/v1")
        turns = [("Please ping it", "Pinged.", "Etc/GMT+12"), ("Please erase it", "apr-", "Etc/GMT-14")]
        for at, (typed, shown, zone) in enumerate([*turns, ("yes", "Erased.", "UTC")]):
            assert "erase" not in shop.names
            (home / f"changed-{at}.txt").touch()
            words = [command, *flags, *(resume if at else ()), typed]
            printed = await output_of(await launch(*words, home=home, TZ=zone, **variables))
            assert shown in printed, (printed, model.messages[-2:])

        assert shop.names == ["ping", "erase"]
        assert model.results == ['{"ping":{}}', '{"erase":{}}'], model.results
        titles = [body for body in model.requests if "title generator" in str(body["messages"][0])]
        assert not any(body.get("tools") for body in titles)
        prompts = {str(body["messages"][0]) for body in model.requests if body not in titles}
        print(f"{name} kept its memory over {len(prompts)} system prompts and {len(titles)} titles.")


if __name__ == "__main__":
    converse_in_confinement(__spec__.name, converse)
