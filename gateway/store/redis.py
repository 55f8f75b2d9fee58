"""The store that replicas share: one Redis or Valkey server, which must persist and must not evict.

    tg:format     the format's number
    tg:runs       every run's id, in a sorted set
    tg:run:ID     a list of its batches
    tg:mark:KEY   a hash; each value is its expiry in milliseconds, a colon, and the text
    tg:count:KEY  a counter

The keys of format 1 are the same, and its journals' entries are upgraded as they are read, so the
migration only raises the number. Expiry goes by the server's clock, so replicas need not agree on the time.
"""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import AuthenticationError, RedisError
from redis.exceptions import TimeoutError as RedisTimeoutError

from gateway.core.errors import SetupError
from gateway.core.journal.store import (
    Change,
    Conflict,
    Count,
    Found,
    Mark,
    Spent,
    StoreDown,
    Taken,
    newer_format,
)

FORMAT = 2
TIMEOUT = 2.0
_CONNECTIONS = 64
_PRUNE_STEP = 500

_PRELUDE = """
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local function live(key)
  local stored, found = redis.call('HGETALL', key), {}
  for i = 1, #stored, 2 do
    local colon = string.find(stored[i + 1], ':', 1, true)
    if tonumber(string.sub(stored[i + 1], 1, colon - 1)) > now then
      table.insert(found, stored[i])
      table.insert(found, string.sub(stored[i + 1], colon + 1))
    else
      redis.call('HDEL', key, stored[i])
    end
  end
  return found
end
"""
_LOOKUP = """
local found = {}
for i, key in ipairs(KEYS) do found[i] = live(key) end
return found
"""
# KEYS: those of the claims, the marks, the counts and the expected marks, in that order. ARGV: run, version,
# batch, where each of the first three kinds ends, and then for each key its field, value, milliseconds and
# limit. A mark to remove, or to be absent, has -1 milliseconds.
_COMMIT = """
local claims, marks, counts = tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6])
local function item(i) return KEYS[i], unpack(ARGV, 3 + 4 * i, 6 + 4 * i) end
local function get(key, field)
  local ends, value = string.match(redis.call('HGET', key, field) or '0:', '^(%d+):(.*)$')
  return tonumber(ends) > now and value
end
for i = 1, claims do
  local key, field = item(i)
  local held = live(key)
  for at = 1, #held, 2 do
    if held[at] ~= field then return 'taken' end
  end
end
for i = marks + 1, #KEYS do
  local key, field, value, lasts, limit = item(i)
  if i > counts then
    if get(key, field) ~= (lasts ~= '-1' and value) then return 'conflict' end
  elseif limit ~= '' and tonumber(get(key, field) or 0) >= tonumber(limit) then
    return i - marks - 1
  end
end
if ARGV[1] ~= '' then
  local journal = 'tg:run:' .. ARGV[1]
  if redis.call('LLEN', journal) ~= tonumber(ARGV[2]) then return 'conflict' end
  redis.call('RPUSH', journal, ARGV[3])
  if ARGV[2] == '0' then redis.call('ZADD', 'tg:runs', 0, ARGV[1]) end
end
for i = 1, counts do
  local key, field, value, lasts = item(i)
  if i > marks then value = string.format('%.0f', (get(key, field) or 0) + value) end
  if lasts == '-1' then
    redis.call('HDEL', key, field)
  else
    redis.call('HSET', key, field, string.format('%.0f:', now + lasts) .. value)
    if redis.call('PTTL', key) < tonumber(lasts) then redis.call('PEXPIRE', key, lasts) end
    -- A hash that is always written and never read would keep its expired fields for good.
    if redis.call('HLEN', key) > 128 then
      for _, other in ipairs(redis.call('HRANDFIELD', key, 2)) do
        if not get(key, other) then redis.call('HDEL', key, other) end
      end
    end
  end
end
"""
_RAISE_FORMAT = """
local stored = tonumber(redis.call('GET', KEYS[1]) or 0)
if stored < tonumber(ARGV[1]) then redis.call('SET', KEYS[1], ARGV[1]) end
return stored
"""
_READ = """
local journals = {}
for i, key in ipairs(KEYS) do journals[i] = redis.call('LRANGE', key, ARGV[i], -1) end
return journals
"""
_COUNT = """
local count = redis.call('INCR', KEYS[1])
if count == 1 then redis.call('PEXPIRE', KEYS[1], ARGV[1]) end
return {count, redis.call('PTTL', KEYS[1])}
"""
_PRUNE = """
local runs = redis.call('ZRANGEBYLEX', 'tg:runs', '-', '(' .. ARGV[1], 'LIMIT', 0, ARGV[2])
for _, run in ipairs(runs) do
  redis.call('UNLINK', 'tg:run:' .. run)
  redis.call('ZREM', 'tg:runs', run)
end
return #runs
"""


class RedisStore:
    def __init__(self, url: str) -> None:
        try:
            pool = BlockingConnectionPool.from_url(
                "redis" + url.removeprefix("valkey") if url.startswith("valkey") else url,
                max_connections=_CONNECTIONS,
                timeout=TIMEOUT,
                socket_timeout=TIMEOUT,
                socket_connect_timeout=TIMEOUT,
                retry=Retry(NoBackoff(), 0),  # a write that may have been made is the journal's to sort out
            )
            pool.connection_class(**pool.connection_kwargs)  # which checks the URL's options
        except (TypeError, ValueError, RedisError):
            raise SetupError(
                "`store` is not a Redis URL that can be used; check its port and options."
            ) from None
        self._redis = Redis.from_pool(pool)
        self._commit, self._lookup = (
            self._redis.register_script(_PRELUDE + script) for script in (_COMMIT, _LOOKUP)
        )
        self._read, self._count, self._prune = map(self._redis.register_script, (_READ, _COUNT, _PRUNE))
        self._format_is_known = False
        self._silent_until = 0.0

    async def open(self) -> None:
        try:
            await self._check_format()
        except AuthenticationError:
            raise SetupError("The store refused its user name or password.") from None
        except (RedisError, OSError) as error:
            raise StoreDown(str(error)) from None

    async def close(self) -> None:
        await self._redis.aclose()

    async def commit(self, change: Change) -> None:
        kinds = change.claims, change.marks, change.counts, change.expected
        values: list[Any] = [
            change.run or "",
            change.version,
            change.batch,
            *itertools.accumulate(map(len, kinds[:3])),
        ]
        items: list[Mark | Count] = [item for kind in kinds for item in kind]
        for item in items:
            field, value = item.field, item.amount if isinstance(item, Count) else item.value
            limit = item.limit if isinstance(item, Count) else None
            values += (field, "", -1) if value is None else (field, value, max(1, int(item.seconds * 1000)))
            values.append("" if limit is None else limit)
        refusal = await self._ask(self._commit, [f"tg:mark:{item.key}" for item in items], values)
        if isinstance(refusal, int):
            raise Spent(refusal)
        if refusal:
            raise Taken if refusal == b"taken" else Conflict

    async def lookup(self, keys: Sequence[str]) -> Found:
        found = await self._ask(self._lookup, [f"tg:mark:{key}" for key in keys])
        return {
            key: {field.decode(): value.decode() for field, value in zip(flat[::2], flat[1::2], strict=True)}
            for key, flat in zip(keys, found, strict=True)
            if flat
        }

    async def read(self, since: Mapping[str, int]) -> Mapping[str, Sequence[bytes]]:
        journals = await self._ask(self._read, [f"tg:run:{run}" for run in since], list(since.values()))
        return {run: batches for run, batches in zip(since, journals, strict=True) if batches}

    async def runs(self, before: str, limit: int) -> list[str]:
        return [
            run.decode()
            for run in await self._ask(self._redis.zrevrangebylex, "tg:runs", f"({before}", "-", 0, limit)
        ]

    async def runs_after(self, after: str, limit: int) -> list[str]:
        ids = await self._ask(self._redis.zrangebylex, "tg:runs", f"({after}", "+", 0, limit)
        return [run.decode() for run in ids]

    async def count(self, key: str, seconds: float) -> tuple[int, float]:
        count, left = await self._ask(self._count, [f"tg:count:{key}"], [int(seconds * 1000)])
        return count, left / 1000

    async def prune(self, before: str) -> None:
        while await self._ask(self._prune, [], [before, _PRUNE_STEP]) == _PRUNE_STEP:
            pass

    async def _ask(self, command: Callable[..., Awaitable[Any]], *arguments: Any) -> Any:
        """After a time-out, others fail at once for a while, so that plain chat is not held up."""
        if time.monotonic() < self._silent_until:
            raise StoreDown("it gave no answer in time")
        task = asyncio.current_task()
        assert task is not None
        cancels = task.cancelling()
        try:
            if not self._format_is_known:
                await self._check_format()
            return await command(*arguments)
        except (RedisError, OSError, SetupError) as error:
            if isinstance(error, RedisTimeoutError):
                self._silent_until = time.monotonic() + TIMEOUT
            raise StoreDown(str(error)) from None
        finally:
            # redis-py uses `wait_for`, which on Python 3.11 can swallow a client's hang-up.
            if task.cancelling() > cancels:
                raise asyncio.CancelledError

    async def _check_format(self) -> None:
        raise_format = self._redis.register_script(_RAISE_FORMAT)
        if (stored := await raise_format(["tg:format"], [FORMAT])) > FORMAT:
            raise newer_format("The store", stored, FORMAT)
        self._format_is_known = True
