-- Dismisses the dead, and gives the caller receipts, tasks, the results to write, or nothing.
local known = progress()
if not known then return redis.error_reply(FENCED) end
local idle, may_dismiss, cursor, wants_tallies = flag(), flag(), number(), flag()
local most, has_idle_slots, held_in_all, usual_room = number(), flag(), number(), number()
local follows_alone, holds_links = flag(), flag()
local mine, held = of(me, 'worker'), of(me, 'held')

-- Input is read while less than this is queued for each worker. Lists come sorted by host, so a worker with idle
-- slots reads on to find another host, up to the second limit.
local LOW_WATER, HIGH_WATER = 4096, 500000
-- Bounds the time spent on crawls whose links must wait.
local MOST_BLOCKED = 256
local REQUESTS, LINKS, INPUT = 1, 2, 3

local function answer(kind, items)
  local sent = {}
  if kind == 'tasks' and call('EXISTS', job .. ':sent') == 1 then
    for i, task in ipairs(items) do sent[i] = call('SISMEMBER', job .. ':sent', task:sub(1, 8)) end
  end
  local tallies = false
  if wants_tallies or follower == me or kind == 'drained' or kind == 'finished' then
    tallies = call('HGETALL', job .. ':tallies')
  end
  return { kind, items or {}, sent, cookies_since(cursor), tallies }
end

-- A lease whose answer was lost is given again.
local last, busy = unpack(call('HMGET', mine, 'last', 'busy'))
if known.lease_unanswered then
  if last == '' then return answer('receipts', { call('LINDEX', of(me, 'checking'), -1) }) end
  local tasks = {}
  for i = 1, #last, 8 do tasks[#tasks + 1] = call('HGET', held, last:sub(i, i + 7)) end
  return answer('tasks', tasks)
end
local function give(kind, items, ids)
  call('HINCRBY', mine, 'leases', 1)
  call('HSET', mine, 'last', table.concat(ids), 'busy', 1)
  return answer(kind, items)
end

if call('HGET', job, 'finished') then return answer('finished') end
local alive = {}
for worker, silence in pairs(silences()) do
  if may_dismiss and silence > SILENCE and worker ~= me then dismiss(worker) else alive[#alive + 1] = worker end
end
if idle and busy then
  call('HDEL', mine, 'busy')
  call('UNLINK', of(me, 'checking'))
end
if follower == me and not holds_links then follower = call('HDEL', root, 'follower') and false end
if publisher then return answer(publisher == me and 'drained' or 'wait') end

local receipts = call('LMOVE', job .. ':receipts', of(me, 'checking'), 'RIGHT', 'RIGHT')
if receipts then return give('receipts', { receipts }, {}) end

local queued, unfinished = unpack(call('HMGET', job, 'queued', 'unfinished'))
queued, unfinished = tonumber(queued) or 0, tonumber(unfinished) or 0
if unfinished == 0 and idle then
  for _, worker in ipairs(alive) do
    if call('HEXISTS', of(worker, 'worker'), 'busy') == 1 then return answer('wait') end
  end
  call('HSET', root, 'publisher', me)
  return answer('drained')
end

-- No worker holds more than its share, of the pass or of a lane.
most = math.min(most, math.ceil(unfinished / #alive) - held_in_all)
if queued == 0 or most <= 0 then return answer('wait') end
local holds, rooms = {}, {}
for _ = 1, number() do
  local lane = take()
  holds[lane], rooms[lane] = number(), number()
end

local tasks, ids, pairs_held = {}, {}, {}
local function take_from(lane)
  local room = math.min(rooms[lane] or usual_room, most - #tasks)
  if room <= 0 then return end
  room = math.min(room, math.ceil(call('HGET', job .. ':counts', lane) / #alive) - (holds[lane] or 0))
  if room <= 0 then return end
  local list = job .. ':lane:' .. lane
  for _, task in ipairs(call('LPOP', list, room)) do
    local n, id = #tasks + 1, task:sub(1, 8)
    tasks[n], ids[n], pairs_held[2 * n - 1], pairs_held[2 * n] = task, id, id, task
  end
  if call('EXISTS', list) == 0 then call('ZREM', job .. ':lanes', lane) end
end

-- Visits the lanes of a class until the caller has enough or `visit` returns true.
local function walk(class, visit)
  local from, to = '[' .. string.char(class), '(' .. string.char(class + 1)
  repeat
    local lanes = call('ZRANGEBYLEX', job .. ':lanes', from, to, 'LIMIT', 0, 64)
    for _, lane in ipairs(lanes) do
      if #tasks >= most or visit(lane) then return end
      from = '(' .. lane
    end
  until #lanes < 64
end

-- Links wait for the pages that could still find the same URLs at a smaller depth.
local function may_follow(lane)
  local lowest = call('ZRANGEBYLEX', job .. ':stages', '[' .. crawl_of(lane), '+', 'LIMIT', 0, 1)[1]
  return struct.unpack('>I4', lowest, 9) + 1 >= struct.unpack('>I4', lane, 12)
end

walk(REQUESTS, take_from)
if not follower or follower == me then
  local before, blocked = #tasks, 0
  walk(LINKS, function(lane)
    if may_follow(lane) then take_from(lane) else blocked = blocked + 1 end
    return blocked >= MOST_BLOCKED
  end)
  if follows_alone and #tasks > before then
    call('HSET', root, 'follower', me)
    follower = me
  end
end
if queued < (has_idle_slots and HIGH_WATER or LOW_WATER * #alive) or (idle and #tasks == 0) then
  walk(INPUT, take_from)
end
if #tasks == 0 then return answer('wait') end
bulk('HSET', held, pairs_held, 1, #pairs_held)
call('HINCRBY', job, 'queued', -#tasks)
return give('tasks', tasks, ids)
