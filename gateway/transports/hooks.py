"""Runs the operator's hooks, each within a time limit. Several files' hooks run in the order of the files."""

import asyncio
import copy
import inspect
import logging
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from gateway.core.errors import GatewayError, SetupError
from gateway.core.hooks import HookedCall, HookFailed
from gateway.core.jsontext import loads
from gateway.core.policy.rules import Decision
from tool_servers import Ask, Deny, HookCall
from tool_servers.loading import LoadError, import_target

log = logging.getLogger(__name__)
TIME_LIMIT = 10.0
_NAMES = ("before_call", "after_call", "before_model")
_MOST_THREADS = 64  # counting those of hooks that have timed out and still run


class PythonHooks:
    def __init__(self, files: Sequence[Path]) -> None:
        """Raises a SetupError if a file can't be run, or defines no hook."""
        self._functions: dict[str, list[Callable[..., Any]]] = {name: [] for name in _NAMES}
        for file in files:
            try:
                defined = vars(import_target(str(file)))
            except LoadError as error:
                raise SetupError(f"A file of `hooks` can't be used: {error}") from None
            if defined.keys().isdisjoint(_NAMES):
                raise SetupError(f"{file} defines none of the hooks: {', '.join(_NAMES)}.")
            for name in defined.keys() & _NAMES:
                self._functions[name].append(defined[name])
        self.rewrites_prompts = bool(self._functions["before_model"])
        self._threads = ThreadPoolExecutor(_MOST_THREADS, "hook")

    async def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def before_call(self, call: HookedCall) -> list[Decision]:
        objections = []
        for hook in self._functions["before_call"]:
            try:
                await self._run(hook, (Deny, Ask), _for_a_hook(call))
            except Deny as denial:
                return [Decision("deny", "hook", str(denial.reason))]
            except Ask as question:
                objections.append(Decision("ask", "hook", str(question.reason), question.approver))
        return objections

    async def after_call(self, call: HookedCall, text: str) -> str:
        for hook in self._functions["after_call"]:
            text = _text_from(await self._run(hook, (), _for_a_hook(call), text), text)
        return text

    async def before_model(self, text: str) -> str:
        try:
            for hook in self._functions["before_model"]:
                text = _text_from(await self._run(hook, (Deny,), text), text)
        except Deny as denial:
            raise GatewayError(400, str(denial.reason), code="blocked") from None
        return text

    async def _run(
        self, hook: Callable[..., Any], may_raise: tuple[type[Exception], ...], *given: Any
    ) -> Any:
        try:
            async with asyncio.timeout(TIME_LIMIT):
                if inspect.iscoroutinefunction(hook):
                    return await hook(*given)
                answer = await asyncio.get_running_loop().run_in_executor(self._threads, hook, *given)
                return await answer if inspect.isawaitable(answer) else answer
        except may_raise:
            raise
        except (Exception, SystemExit) as error:
            # The message may quote the very text that the hook was to hide.
            frame = traceback.extract_tb(error.__traceback__)[-1]
            place = "" if isinstance(error, TimeoutError) else f" at {frame.filename}:{frame.lineno}"
            log.error(
                "The hook %s failed with %s%s", getattr(hook, "__name__", ""), type(error).__name__, place
            )
            raise HookFailed from None


def _text_from(answer: object, before: str) -> str:
    if answer is not None and not isinstance(answer, str):
        log.error("A hook gave %s in place of a text", type(answer).__name__)
        raise HookFailed
    return before if answer is None else answer


def _for_a_hook(call: HookedCall) -> HookCall:
    tool, arguments, caller = call
    groups = None if caller.groups is None else list(caller.groups)
    who = caller.key_name, caller.agent_id, caller.user, groups, loads(caller.claims)
    return HookCall(tool.own, tool.server, copy.deepcopy(arguments), *who)
