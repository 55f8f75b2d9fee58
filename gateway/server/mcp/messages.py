"""JSON-RPC messages, and what each revision of MCP asks of them."""

import asyncio
import functools
import importlib
import importlib.metadata
from collections.abc import Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from gateway.core.errors import GatewayError
from gateway.core.jsontext import Json, check_numbers, loads_exactly

HANDSHAKE_REVISIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
STATELESS_REVISION = "2026-07-28"  # each request says for itself what the client can do
META = "io.modelcontextprotocol/"

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
HEADER_MISMATCH = -32020

RequestId = str | int


class RpcError(GatewayError):
    """`status` is that of HTTP, and `rpc_code` that of JSON-RPC."""

    def __init__(self, status: int, rpc_code: int, message: str, data: Any = None) -> None:
        super().__init__(status, message)
        self.rpc_code = rpc_code
        self.data = data
        self.request_id: RequestId | None = None

    def as_json(self) -> Json:
        error = {"code": self.rpc_code, "message": self.message}
        if self.data is not None:
            error["data"] = self.data
        return {"jsonrpc": "2.0", "id": self.request_id, "error": error}


def as_rpc_error(error: GatewayError) -> RpcError:
    if isinstance(error, RpcError):
        return error
    converted = RpcError(
        error.status, INVALID_REQUEST if error.status < 500 else INTERNAL_ERROR, error.message
    )
    converted.headers = error.headers
    return converted


@dataclass(frozen=True)
class Message:
    id: RequestId | None  # None: a notification, or a reply, which we never ask for
    method: str
    params: Json
    is_stateless: bool

    @property
    def meta(self) -> Json:
        return object_at(self.params, "_meta")

    def result(self, result: Json) -> Json:
        if self.is_stateless:
            result = {"resultType": "complete", **result, "_meta": {META + "serverInfo": server_info()}}
        return {"jsonrpc": "2.0", "id": self.id, "result": result}

    def error(self, rpc_code: int, message: str) -> RpcError:
        """A handshake client takes any status but 200 for a broken connection."""
        return RpcError(404 if self.is_stateless and rpc_code == METHOD_NOT_FOUND else 200, rpc_code, message)


def parse(data: bytes, headers: Mapping[str, str]) -> Message:
    try:
        check_numbers(body := loads_exactly(data))
    except ValueError as error:
        raise RpcError(400, PARSE_ERROR, f"The body is not valid JSON: {error}.") from None
    if not isinstance(body, dict) or body.get("jsonrpc") != "2.0":
        raise RpcError(400, INVALID_REQUEST, "The body must be one JSON-RPC 2.0 message, and not a batch.")
    if "method" not in body and ("result" in body or "error" in body):
        return Message(None, "", {}, is_stateless=False)
    if "id" in body and type(body["id"]) not in (str, int):
        raise RpcError(400, INVALID_REQUEST, "`id` must be a string or an integer.")
    if not isinstance(body.get("method"), str) or not isinstance(body.get("params"), dict | None):
        refusal = RpcError(400, INVALID_REQUEST, "`method` must be a string, and `params` an object.")
        refusal.request_id = body.get("id")
        raise refusal
    revision = headers.get("MCP-Protocol-Version")
    has_envelope = META + "protocolVersion" in object_at(params := object_at(body, "params"), "_meta")
    is_handshake = revision in (None, *HANDSHAKE_REVISIONS) or body["method"] == "initialize"
    return Message(body.get("id"), body["method"], params, has_envelope or not is_handshake)


async def check_envelope(message: Message, headers: Mapping[str, str]) -> None:
    """A stateless request names a revision that we know, and its headers agree with its body."""
    rules = await _sdks_rules()
    if repeated := rules.find_duplicated_routing_header(headers.items()):
        raise RpcError(400, HEADER_MISMATCH, f"The header {repeated} appears more than once.")
    body = {"method": message.method, "params": message.params}
    found = rules.classify_inbound_request(
        body, headers=headers, supported_modern_versions=[STATELESS_REVISION]
    )
    if isinstance(found, rules.InboundLadderRejection):
        raise RpcError(400, found.code, found.message, found.data)


async def check_mirrored_arguments(schema: Json, arguments: Json, headers: Mapping[str, str]) -> None:
    """A schema can ask that arguments come as headers too, for a proxy to route by."""
    if refusal := (await _sdks_rules()).validate_mcp_param_headers(schema, arguments, headers):
        raise RpcError(400, refusal.code, refusal.message)


def object_at(holder: Json, name: str) -> Json:
    return found if isinstance(found := holder.get(name), dict) else {}


@functools.cache
def server_info() -> Json:
    return {"name": "tool-gateway", "version": importlib.metadata.version("tool-gateway")}


_rules: ModuleType | None = None


async def _sdks_rules() -> ModuleType:
    """The SDK takes a second to import, which no other request should wait for."""
    global _rules
    if _rules is None:
        _rules = await asyncio.to_thread(importlib.import_module, "mcp.shared.inbound")
    return _rules
