-- What every script begins with. All keys start with KEYS[1], and so share its hash tag.
local root, me = KEYS[1], ARGV[1]
local call = redis.call
local folder, job, publisher, follower = unpack(call('HMGET', root, 'folder', 'job', 'publisher', 'follower'))
local workers, locks = root .. ':workers', root .. ':locks'
local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

-- A worker that has not been heard for this many milliseconds is dead.
local SILENCE = 10000
local FENCED = 'FENCED this worker is no longer part of the pass'

local at = 1
local function take()
  at = at + 1
  return ARGV[at]
end

local function number()
  return tonumber(take())
end

local function flag()
  return take() == '1'
end

-- A list is its length and then its items. Gives their first and last index.
local function span()
  local length = number()
  at = at + length
  return at - length + 1, at
end

-- Lua's stack holds only some thousands of arguments.
local function bulk(command, key, items, first, last)
  for from = first, last, 1000 do
    call(command, key, unpack(items, from, math.min(from + 999, last)))
  end
end

local function of(worker, what)
  return root .. ':' .. what .. ':' .. worker
end

local function is_member()
  return call('HEXISTS', workers, me) == 1
end

-- Lanes and tasks are laid out in lane.rs.
local NO_CRAWL = string.rep('\0', 8)
local function crawl_of(lane)
  return lane:sub(4, 11)
end

-- Counts a lane's unfinished tasks, queued or held. `stages` lists a crawl's lanes that have some, by level.
local function count(lane, change)
  local left = call('HINCRBY', job .. ':counts', lane, change)
  local stage = crawl_of(lane) ~= NO_CRAWL and lane:sub(4) .. lane:sub(1, 3)
  call('HINCRBY', job, 'unfinished', change)
  if left == 0 then
    call('HDEL', job .. ':counts', lane)
    if stage then call('ZREM', job .. ':stages', stage) end
  elseif stage and left == change then
    call('ZADD', job .. ':stages', 0, stage)
  end
end

local function enqueue(command, lane, tasks, first, last)
  bulk(command, job .. ':lane:' .. lane, tasks, first, last)
  call('ZADD', job .. ':lanes', 0, lane)
  call('HINCRBY', job, 'queued', last - first + 1)
end

local function add_tasks()
  for _ = 1, number() do
    local lane = take()
    local first, last = span()
    enqueue('RPUSH', lane, ARGV, first, last)
    count(lane, last - first + 1)
  end
end

local function unlock(worker)
  local names = call('SMEMBERS', of(worker, 'locked'))
  if #names > 0 then
    bulk('HDEL', locks, names, 1, #names)
    call('DEL', of(worker, 'locked'))
  end
end

-- Fences a worker, and puts back all that it held.
local function dismiss(worker)
  if call('HDEL', workers, worker) == 0 then return end
  for _, task in ipairs(call('HVALS', of(worker, 'held'))) do
    enqueue('LPUSH', task:sub(9, 31), { task }, 1, 1)
  end
  if not call('HGET', job, 'finished') then
    for _, list in ipairs({ 'checking', 'receipts' }) do
      while call('LMOVE', of(worker, list), job .. ':receipts', 'LEFT', 'RIGHT') do end
    end
  end
  unlock(worker)
  call('UNLINK', of(worker, 'worker'), of(worker, 'held'), of(worker, 'checking'), of(worker, 'receipts'))
  if publisher == worker then publisher = call('HDEL', root, 'publisher') and false end
  if follower == worker then follower = call('HDEL', root, 'follower') and false end
end

-- Reads how many leases and commits the caller has had answered, and says whether Redis has one more of each.
-- Gives nothing if the caller is fenced, as it is once Redis has come back without some of them.
local function progress()
  if not is_member() then return end
  local leases, commits = number(), number()
  local given, stored = unpack(call('HMGET', of(me, 'worker'), 'leases', 'commits'))
  if tonumber(given) < leases or tonumber(stored) < commits then return dismiss(me) end
  return { lease_unanswered = tonumber(given) > leases, commit_unanswered = tonumber(stored) > commits }
end

-- Each worker's name, and the milliseconds since it was heard.
local function silences()
  local heard, found = call('HGETALL', workers), {}
  for i = 1, #heard, 2 do found[heard[i]] = now - heard[i + 1] end
  return found
end

-- The newest change's number, and the cookies that others have changed since `cursor`.
local function cookies_since(cursor)
  local newest, changes = tonumber(call('HGET', job, 'cookie')) or 0, {}
  if newest > cursor then
    for _, key in ipairs(call('ZRANGEBYSCORE', job .. ':cookie-order', cursor + 1, '+inf')) do
      local change = call('HGET', job .. ':cookies', key)
      if change:sub(1, #me) ~= me then changes[#changes + 1] = change:sub(#me + 1) end
    end
  end
  return { newest, changes }
end

local function drop_rows()
  for channel = 0, (tonumber(call('HGET', job, 'channels')) or 0) - 1 do
    call('UNLINK', job .. ':rows:' .. channel)
  end
  call('UNLINK', job .. ':seen')
end

local function write_ledger()
  bulk('HSET', folder .. ':ledger', ARGV, span())
  bulk('HDEL', folder .. ':ledger', ARGV, span())
end

