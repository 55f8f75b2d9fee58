"""Every server's tools under one set of names, and the part of them that a caller may see."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from gateway.core.catalog.checked import CheckedTool
from gateway.core.catalog.naming import offered_names
from gateway.core.catalog.supervisor import SupervisedServer
from gateway.core.errors import Outcome, ToolFailure
from gateway.core.jsontext import Json
from gateway.core.model import OfferedTool
from gateway.core.policy.binding import without_arguments
from gateway.core.policy.callers import Scope, Use
from gateway.core.policy.labels import Label, worst_of
from gateway.core.policy.patterns import Names, has_wildcards, matches, matches_any
from gateway.core.policy.rules import Policy
from gateway.core.policy.settings import Bind, ScriptOptions
from gateway.core.schemas.aliases import argument_aliases, explained, named_back, tool_alias, with_aliases
from gateway.core.schemas.arguments import normalise, parse
from gateway.core.schemas.defaults import without_optional_defaults
from gateway.core.search.index import Index
from gateway.core.search.shortlist import Shortlister
from gateway.core.tool_server import Hint

if TYPE_CHECKING:
    from gateway.core.catalog.script_tools import ScriptTools


class Arguments(Struct, frozen=True):
    """A call's valid arguments, for each of their readers. For most tools, all four are one value."""

    filled: Json  # as they were written, with every default filled in
    judged: Json  # for rules: the same, with what the gateway converts in its canonical spelling
    shown: Json  # for approvers and the audit trail: what the tool will act on
    sent: Json  # for the transport


@dataclass(frozen=True, eq=False)
class CatalogTool:
    names: Names
    server: SupervisedServer
    checked: CheckedTool
    alias: str | None = None  # the model's name for it, where that is another
    is_own: bool = False  # it is part of the gateway itself, like `find_tools`, and needs no permission

    description: str | None = None  # for the model, in place of the tool's own
    matching_binds: Sequence[Bind] = ()

    @functools.cached_property
    def binds(self) -> list[Bind]:
        """Those that set one of its arguments."""
        if not self.matching_binds or self.checked.flaw:
            return []
        return [
            bind for bind in self.matching_binds if bind.argument in self.checked.offered_schema["properties"]
        ]

    @functools.cached_property
    def bound(self) -> set[str]:
        return {bind.argument for bind in self.binds}

    @functools.cached_property
    def label(self) -> Label:
        options = self.server.options
        if self.is_own or self.runs_scripts:
            return Label.NEUTRAL
        if matches_any(options.untrusted, self.names, restricts=True):
            return Label.UNTRUSTED
        if matches_any(options.trusted, self.names, restricts=True):
            return Label.TRUSTED
        return Label.UNTRUSTED if self._is_believed(Hint.OPEN_WORLD) else options.default_label

    @functools.cached_property
    def targets(self) -> list[str]:
        """The arguments that say whom or what a call affects."""
        listed = self.server.options.targets.items()
        return [
            name
            for pattern, names in listed
            if matches(pattern, self.names, restricts=True)
            for name in names
        ]

    def _is_believed(self, hint: Hint) -> bool:
        return self.server.options.believes_hints and hint in self.checked.spec.hints

    @functools.cached_property
    def for_model(self) -> OfferedTool:
        parameters = with_aliases(
            without_arguments(self.checked.offered_schema, self.bound), self._argument_aliases
        )
        description = self.description or self.checked.shown["description"]
        return OfferedTool(self.alias or self.names.offered, description, parameters)

    @functools.cached_property
    def runs_scripts(self) -> bool:
        return isinstance(self.server.options, ScriptOptions)

    @functools.cached_property
    def size(self) -> int | None:
        """What it takes in a prompt, or None if its schema can't be used."""
        return None if self.checked.flaw else self.for_model.size

    @functools.cached_property
    def _argument_aliases(self) -> dict[str, str]:
        return argument_aliases(self.checked.offered_schema["properties"])

    @functools.cached_property
    def read_only(self) -> bool:
        """Whether no call of the tool changes anything."""
        is_marked = matches_any(self.server.options.read_only, self.names, restricts=True)
        return self.checked.spec.read_only is True or is_marked or self._is_believed(Hint.READ_ONLY)

    @property
    def is_destructive(self) -> bool:
        """Whether its server says so. The user must then confirm the model's calls of it."""
        return Hint.DESTRUCTIVE in self.checked.spec.hints

    @functools.cached_property
    def always_confirmed(self) -> bool:
        marked = self.server.options.requires_confirmation
        return self.checked.spec.requires_confirmation is True or matches_any(
            marked, self.names, restricts=True
        )

    def describe(self) -> Json:
        """The tool's entry in the `http` protocol."""
        marks = {
            "read_only": self.read_only,
            "requires_confirmation": self.always_confirmed,
            "stateful": False,
            "parameters": without_arguments(self.checked.shown["parameters"], self.bound),
        }
        return self.checked.shown | {"name": self.names.offered, **marks}

    def read_arguments(self, text: str, bound: Json | None = None) -> Arguments:
        """Read and validate the arguments that a model wrote, with the `bound` ones. Raises a ToolFailure."""
        if flaw := self.checked.flaw:
            raise ToolFailure(Outcome.UNKNOWN_TOOL, f"{flaw}.")
        if not (aliases := self._argument_aliases):
            return self._validated(parse(text) | bound if bound else parse(text))
        arguments = named_back(parse(text), aliases) | (bound or {})
        try:
            return self._validated(arguments)
        except ToolFailure as failure:
            raise explained(failure, aliases) from None

    def _validated(self, arguments: Json) -> Arguments:
        schema, spec = self.checked.schema, self.checked.spec
        filled, defaulted = normalise(arguments, schema, spec.null_removes)
        if not self.server.options.sends_defaults:
            sent = spec.refine(without_optional_defaults(filled, defaulted, schema))
            return Arguments(filled, judged=filled, shown=sent, sent=sent)
        filled = spec.refine(filled)
        canonical = spec.canonical(filled)
        return Arguments(filled, judged=canonical, shown=canonical, sent=filled)

    def only_reads(self, arguments: Json) -> bool:
        """Whether a call with these arguments changes nothing."""
        depends = self.checked.spec.read_only
        return self.read_only or (callable(depends) and depends(arguments))

    def requires_confirmation(self, arguments: Json) -> bool:
        depends = self.checked.spec.requires_confirmation
        return self.always_confirmed or (callable(depends) and depends(arguments))


class Catalog:
    """The tools at one moment. A run keeps the catalogue that it began with."""

    def __init__(self, servers: Sequence[SupervisedServer], policy: Policy) -> None:
        names = offered_names([(server.name, server.options.prefix, server.names) for server in servers])
        taken = set(names.values())
        self.aliases = {name: alias for name in taken if (alias := tool_alias(name, taken)) != name}
        self.tools: dict[str, CatalogTool] = {}
        self.unbound: dict[str, CatalogTool] = {}  # withheld, since each has lost an argument that was bound
        is_provisional = False
        for server in servers:
            for checked in server.tools:
                if name := names.get((server.name, checked.spec.name)):
                    all_names = Names(server.name, checked.spec.name, name, is_provisional)
                    binds = policy.binds_for(all_names) if policy.binds else ()
                    tool = CatalogTool(
                        all_names, server, checked, self.aliases.get(name), matching_binds=binds
                    )
                    (self.unbound if binds and _has_lost_an_argument(tool) else self.tools)[name] = tool
            is_provisional |= not server.has_been_listed
        self._policy = policy
        self.run_code = next((tool for tool in self.tools.values() if tool.runs_scripts), None)
        options = (server.options for server in servers)
        self._only_for_scripts = next((one.only for one in options if isinstance(one, ScriptOptions)), ())
        self.for_scripts = functools.lru_cache(maxsize=256)(self._for_scripts)
        self.select = functools.lru_cache(maxsize=256)(self._select)
        self.all_within = functools.lru_cache(maxsize=256)(self._all_within)

    @functools.cached_property
    def shortlister(self) -> Shortlister:
        index = Index({name: tool.checked.terms for name, tool in self.tools.items()})
        return Shortlister(index, self.select, lambda name: self.tools[name].size)

    @functools.cached_property
    def labels(self) -> dict[str, Label]:
        """By the tools' own names."""
        return worst_of(*({tool.names.own: tool.label} for tool in self.tools.values()))

    @functools.cached_property
    def positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.tools)}

    def _for_scripts(self, scope: Scope) -> "ScriptTools | None":
        """None unless `run_code` is within the scope."""
        if self.run_code is None or self.run_code.names.offered not in self.select(scope):
            return None
        from gateway.core.catalog.script_tools import ScriptTools

        return ScriptTools(
            self.run_code, *(self.select(replace(scope, use=use)) for use in (Use.PROGRAM, Use.MODEL))
        )

    def _is_for(self, use: Use, tool: CatalogTool) -> bool:
        if use is Use.MODEL and matches_any(self._only_for_scripts, tool.names, restricts=True):
            return False
        return use is Use.ANY or not tool.runs_scripts

    def _all_within(self, scope: Scope, size: int) -> dict[str, CatalogTool] | None:
        """The scope's usable tools, or None if they take more than so many bytes."""
        usable = {}
        for name, tool in self.select(scope).items():
            if tool.size is not None:
                usable[name], size = tool, size - tool.size
            if size < 0:
                return None
        return usable

    def _select(self, scope: Scope) -> dict[str, CatalogTool]:
        """The tools within the scope that some call could get past the rules."""
        return {
            name: tool
            for name, tool in self.tools.items()
            if scope.admits(tool.names, plugin=tool.server.options.plugin)
            and self._is_for(scope.use, tool)
            and self._policy.could_run(tool.names, scope.viewer)
        }


def _has_lost_an_argument(tool: CatalogTool) -> bool:
    """Its server may have renamed the argument, which the model could then choose."""
    return not tool.checked.flaw and any(
        not has_wildcards(bind.tool) or (bind.tool, tool.names.own, bind.argument) in tool.server.ever_bound
        for bind in tool.matching_binds
        if bind.argument not in tool.bound
    )


class Toolbox:
    """The tool servers of one configuration."""

    def __init__(self, servers: Sequence[SupervisedServer], policy: Policy) -> None:
        self.servers = servers
        self._policy = policy
        self._lists: list[object] = []
        self._catalog = Catalog((), policy)

    @property
    def catalog(self) -> Catalog:
        lists: list[object] = [server.tools if server.has_been_listed else None for server in self.servers]
        if self._policy.binds:
            lists += (server.ever_bound for server in self.servers)
        if lists != self._lists:  # cheap: tuples that are the same object compare equal at once
            self._lists, self._catalog = lists, Catalog(self.servers, self._policy)
        return self._catalog
