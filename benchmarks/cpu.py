"""CPU for a request, beside that of the bare relay or of LiteLLM."""

import argparse
import contextlib
import json
import os
import sys
import tempfile

from benchmarks.harness import backend, chat, compare, gateway, running

WORKLOADS = {
    "plain": chat("hello"),
    "loop": chat("use echo"),
    "long": chat("use echo", history=200),
    "stream": chat("hello", stream=True),
    "mcp": chat("use echo"),
    "responses": chat("hello", stream=True),
    "responses-client": {"model": "mock", "input": "hello @@", "stream": True},
    "messages": chat("hello", stream=True),
    "messages-client": chat("hello", stream=True, max_tokens=1000),
}
UPSTREAM_APIS = {
    name: name.removesuffix("-client") for name in WORKLOADS if name.startswith(("resp", "mess"))
}
LITELLM_TOOLS = [
    {"type": "mcp", "server_url": "litellm_proxy", "server_label": "bench", "require_approval": "never"}
]


@contextlib.contextmanager
def litellm(command, url):
    """With its telemetry and its remote cost map off. It runs only MCP tools."""
    params = {"model": "openai/mock", "api_base": url + "/v1", "api_key": "none"}
    config = {
        "model_list": [{"model_name": "mock", "litellm_params": params}],
        "mcp_servers": {"bench": {"url": url + "/mcp", "transport": "http"}},
        "general_settings": {"master_key": "sk-bench"},
        "litellm_settings": {"telemetry": False},
    }
    local = {
        f"LITELLM_LOCAL_{name}": "True"
        for name in ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "BLOG_POSTS", "POLICY_TEMPLATES")
    }
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        json.dump(config, file)
        file.flush()
        flags = ["--config", file.name, "--host", "127.0.0.1", "--port", "{port}", "--telemetry", "False"]
        with running(command, *flags, core=0, env=os.environ | local) as started:
            yield started


def with_quotas():
    limits = [{"per": "key", "every": "day", measure: 10**12} for measure in ("requests", "tokens")]
    key, body = {"name": "bench", "key": "sk-bench"}, WORKLOADS["plain"]
    with (
        backend() as back,
        gateway(back.url, keys=[key]) as without,
        gateway(back.url, keys=[key | {"quotas": limits}]) as limited,
    ):
        print("plain, without and with quotas:", compare((without, body), (limited, body)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join([*WORKLOADS, "quotas"]))
    parser.add_argument("--litellm", metavar="PATH", help="compare with this `litellm` command instead")
    options = parser.parse_args()
    for name in options.workloads or (
        ("plain", "stream", "mcp") if options.litellm else [*WORKLOADS, "quotas"]
    ):
        if name == "quotas":
            with_quotas()
            continue
        body, kind = WORKLOADS[name], "mcp" if name == "mcp" else "http"
        with backend() as back:
            server = {"type": kind, "url": back.url + ("/mcp" if kind == "mcp" else "")}
            path = UPSTREAM_APIS.get(name, "chat/completions")
            upstreams = {"mock": {"base_url": back.url + "/v1", "api": UPSTREAM_APIS.get(name, "auto")}}
            relay = running(sys.executable, "-m", "benchmarks.relay", "{port}", back.url, kind, path, core=0)
            with (
                gateway(back.url, upstreams=upstreams, tool_servers={"bench": server}) as ours,
                litellm(options.litellm, back.url) if options.litellm else relay as other,
            ):
                if options.litellm:
                    theirs = body | {"tools": LITELLM_TOOLS} if kind == "mcp" else body
                    print(
                        f"{name}, gateway and LiteLLM:",
                        compare((ours, body), (other, theirs), pairs=3, seconds=8),
                    )
                else:
                    print(f"{name}, relay and gateway:", compare((other, body), (ours, body)))


if __name__ == "__main__":
    main()
