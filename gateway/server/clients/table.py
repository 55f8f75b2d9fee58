"""Every client that the gateway knows by name. To add one, add a row."""

import re
from collections.abc import Callable, Mapping

from gateway.core.messages.message import SYSTEM_ROLES, Message, Text
from gateway.core.messages.own_words import last_spoken
from gateway.core.messages.request import ModelRequest
from gateway.server.clients import open_webui
from gateway.server.clients.habits import Habits

_PROMPTS_BEGINNING = 2000  # characters


def _begins(*openings: str) -> re.Pattern[str]:
    return re.compile(r"\s*(?:" + "|".join(map(re.escape, openings)) + ")")


def _instructed(*openings: str) -> Callable[[ModelRequest], bool]:
    """Tells a chore by how its system prompt begins."""
    return lambda ask: _system_prompt(ask.messages).lstrip().startswith(openings)


def _asks_for_text_only(messages: list[Message]) -> bool:
    """Claude Code's compaction has the whole history and all its tools. Only its last message marks it."""
    last = last_spoken(messages, len(messages))
    texts = [part.text for part in messages[last].parts if isinstance(part, Text)] if last is not None else []
    return any(text.lstrip().startswith("CRITICAL: Respond with TEXT ONLY") for text in texts)


def _is_claude_codes_chore(ask: ModelRequest) -> bool:
    return not ask.client_tools or _asks_for_text_only(ask.messages)


_LOCAL_TAGS = r"local-command-[a-z]+|command-(?:name|message|args)|bash-(?:input|stdout|stderr)"
_LOCAL_OPENING = re.compile(rf"\s*<(?:{_LOCAL_TAGS})>")
_LOCAL_CLOSING = re.compile(rf"</(?:{_LOCAL_TAGS})>")
_INTERRUPTION = re.compile(r"\A\s*\[Request interrupted by user[^\]\n]{0,40}\]")


def _after_local_output(text: str) -> str:
    """The last closing tag is the client's own, whatever the command has printed."""
    if _LOCAL_OPENING.match(text):
        text = text[max((found.end() for found in _LOCAL_CLOSING.finditer(text)), default=len(text)) :]
    return _INTERRUPTION.sub("", text)


def _within_the_task(text: str) -> str:
    if not text.lstrip().startswith("Current Task:"):
        return text
    return (
        text.lstrip()
        .removeprefix("Current Task:")
        .rstrip()
        .removesuffix("Provide your complete response:")
        .strip()
    )


_PIS_SUMMARY = "You are a context summarization assistant"

CLIENTS = {
    "Open WebUI": Habits(
        setting="open-webui", is_a_chore=open_webui.is_a_chore, unwrap=open_webui.unwrap, follows_calls=True
    ),
    "Claude Code": Habits(
        user_agents=("claude-cli/",),
        reads_usage_as_context=True,
        names_its_user=False,
        is_a_chore=_is_claude_codes_chore,
        unwrap=_after_local_output,
        changing=re.compile(r"\Ax-anthropic-billing-header:.*"),
        branch_header="x-claude-code-agent-id",
    ),
    "opencode": Habits(
        user_agents=("opencode/",),
        reads_usage_as_context=True,
        is_a_chore=_instructed(
            "You are a title generator",
            "You are a context summarization agent",
            "Summarize what was done in this conversation",
        ),
    ),
    "pi": Habits(
        prompts=_begins("You are an expert coding assistant operating inside pi", _PIS_SUMMARY),
        reads_usage_as_context=True,
        is_a_chore=_instructed(_PIS_SUMMARY),
    ),
    "Continue": Habits(
        prompts=_begins("You are an agent in the Continue CLI"),
        reads_usage_as_context=True,
        changing=re.compile(r'<context name="gitStatus">.*?(?:</context>|\Z)', re.DOTALL),
    ),
    "CrewAI": Habits(
        prompts=re.compile(r"You are .*\nYour personal goal is:", re.DOTALL), unwrap=_within_the_task
    ),
    "Codex": Habits(user_agents=("codex_", "codex-", "Codex"), reads_usage_as_context=True),
    "Qwen Code": Habits(user_agents=("QwenCode/",), reads_usage_as_context=True),
    "Cline": Habits(user_agents=("Cline/",), prompts=_begins("You are Cline"), reads_usage_as_context=True),
}
ANY_OTHER = Habits()


def known_client(setting: str | None, headers: Mapping[str, str], messages: list[Message]) -> Habits:
    """The habits of a request's client. `setting` is its key's `client`."""
    agent, prompt = headers.get("User-Agent", ""), _system_prompt(messages)[:_PROMPTS_BEGINNING]
    for habits in CLIENTS.values():
        if (setting and setting == habits.setting) or agent.startswith(habits.user_agents):
            return habits
        if prompt and habits.prompts is not None and habits.prompts.match(prompt):
            return habits
    return ANY_OTHER


def _system_prompt(messages: list[Message]) -> str:
    return messages[0].text if messages and messages[0].role in SYSTEM_ROLES else ""
