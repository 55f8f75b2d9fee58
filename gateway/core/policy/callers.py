"""Who is asking, and which tools they may be offered."""

from enum import Enum, auto

from msgspec import Struct

from gateway.core.policy.patterns import Names, matches_any
from gateway.core.policy.settings import Agent, Patterns, ToolLists


class Caller(Struct, frozen=True):
    """Who sent a request. Nothing that is stored for one caller ever serves another."""

    key_name: str = ""
    agent_id: str = ""
    user: str = ""
    credential: str = ""  # never stored: it only keys the fingerprints, and outlasts a rotation
    proof: str = ""  # a digest of the secret that it came with, by which a held call finds its key
    groups: tuple[str, ...] | None = ()  # None: the token says that they did not fit in it
    is_verified: bool = False  # a token or the key's `user_header` named the user
    aliases: tuple[str, ...] = ()  # other names that the request gave. They only tell callers apart.
    claims: str = "{}"  # of its verified token, as JSON
    token: str = ""  # that token itself, which is never stored
    key_serial: str = ""  # of a stored key

    @property
    def key_id(self) -> str:
        return key_id(self.key_name, self.key_serial)

    @property
    def is_one_person(self) -> bool:
        """Whether the request names anyone. If not, it may come from anyone who shares the key."""
        return bool(self.user or self.aliases)

    @property
    def person(self) -> tuple[str, ...]:
        """What tells this person from all others, under any agent."""
        return self.key_name, self.credential, self.user, *self.aliases


def key_id(name: str, serial: str) -> str:
    """What a key's counters, sessions and sign-ins are kept under.

    A stored key has a serial of its own, so it inherits nothing from an earlier key of the same name.
    """
    return f"{name}#{serial}" if serial else name


def is_id_of_key(some_id: str, name: str) -> bool:
    """Whether a key of this name has, or once had, this id."""
    return name in (some_id, some_id.rpartition("#")[0])


class Use(Enum):
    """Who is to call the tools. It matters only where there are scripts."""

    ANY = auto()
    PROGRAM = auto()  # a client, directly; or a script. Neither can start a script.
    MODEL = auto()  # the model's own list, beside `run_code`. It lacks the tools that are only for scripts.


class Scope(Struct, frozen=True):
    """The lists that a tool must pass to be offered."""

    narrowed: Patterns | None = None  # by the request's own header
    allowed: tuple[Patterns, ...] = ()  # every one of these
    excluded: Patterns = ()
    plugins: Patterns = ()
    viewer: Caller | None = None  # as much of the caller as `deny` rules look at
    use: Use = Use.ANY

    @classmethod
    def of(
        cls,
        key: ToolLists | None,
        agent: Agent | None,
        narrowed: Patterns | None = None,
        viewer: Caller | None = None,
    ) -> "Scope":
        allowed: tuple[Patterns, ...] = ()
        excluded: Patterns = ()
        for lists in (key, agent):
            if lists is not None:
                allowed += () if lists.allowed_tools is None else (lists.allowed_tools,)
                excluded += lists.excluded_tools
        return cls(narrowed, allowed, excluded, agent.plugins if agent else (), viewer)

    def admits(self, tool: Names, *, plugin: bool) -> bool:
        lists = self.allowed if self.narrowed is None else (*self.allowed, self.narrowed)
        return (
            (not plugin or tool.server in self.plugins)
            and all(matches_any(patterns, tool) for patterns in lists)
            and not matches_any(self.excluded, tool, restricts=True)
        )
