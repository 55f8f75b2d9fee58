"""The Lua scripts of the Redis store. The server runs each as one step."""

PRELUDE = """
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
LOOKUP = """
local found = {}
for i, key in ipairs(KEYS) do found[i] = live(key) end
return found
"""
# KEYS: those of the claims, the marks, the counts, the expected marks, the pieces and the runs to remove.
# ARGV:
# run, version, batch, where each of the first four kinds ends, and then for each key its field, value,
# milliseconds and limit. What is to be removed, or to be absent, has -1 milliseconds.
COMMIT = """
local claims, marks, counts = tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6])
local expected = tonumber(ARGV[7])
local function item(i) return KEYS[i], unpack(ARGV, 4 + 4 * i, 7 + 4 * i) end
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
for i = marks + 1, expected do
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
for i = expected + 1, #KEYS do
  local key, _, content, lasts = item(i)
  if not lasts then redis.call('ZREM', 'tg:runs', string.sub(key, #'tg:run:' + 1)) end
  if not lasts or lasts == '-1' then
    redis.call('UNLINK', key)
  else
    redis.call('SET', key, content, 'PX', lasts)
  end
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
RAISE_FORMAT = """
local stored = tonumber(redis.call('GET', KEYS[1]) or 0)
if stored < tonumber(ARGV[1]) then redis.call('SET', KEYS[1], ARGV[1]) end
return stored
"""
READ = """
local journals = {}
for i, key in ipairs(KEYS) do journals[i] = redis.call('LRANGE', key, ARGV[i], -1) end
return journals
"""
PICK = """
local stored = {}
for i, key in ipairs(KEYS) do stored[i] = redis.call('HGET', key, ARGV[i]) end
return stored
"""

PIECE = """
return {redis.call('GET', KEYS[1]), redis.call('PTTL', KEYS[1])}
"""

COUNT = """
local count = redis.call('INCR', KEYS[1])
if count == 1 then redis.call('PEXPIRE', KEYS[1], ARGV[1]) end
return {count, redis.call('PTTL', KEYS[1])}
"""
# A full server refuses a script whose first write could take memory, so this one only frees it.
PRUNE = """
local runs = redis.call('ZRANGEBYLEX', 'tg:runs', '-', '(' .. ARGV[1], 'LIMIT', 0, ARGV[2])
for _, run in ipairs(runs) do
  redis.call('UNLINK', 'tg:run:' .. run)
  redis.call('ZREM', 'tg:runs', run)
end
return #runs
"""
