-- Stores one batch. Commits are numbered, so that one whose answer was lost can be sent again.
local known = progress()
if not known then return redis.error_reply(FENCED) end
if known.commit_unanswered then return end
-- A full Redis refuses only a script's first write, so the batch goes in whole or not at all.
call('HINCRBY', of(me, 'worker'), 'commits', 1)
call('HSET', of(me, 'worker'), 'busy', 1)
call('HSET', job .. ':tallies', me, take())

add_tasks()
bulk('SADD', job .. ':sent', ARGV, span())
bulk('SREM', job .. ':sent', ARGV, span())
local any_sent = call('EXISTS', job .. ':sent') == 1
for _ = 1, number() do
  local lane = take()
  local first, last = span()
  bulk('HDEL', of(me, 'held'), ARGV, first, last)
  if any_sent then bulk('SREM', job .. ':sent', ARGV, first, last) end
  count(lane, first - last - 1)
end

local channels = number()
for channel = 0, channels - 1 do
  local rows = take()
  if rows ~= '' then call('RPUSH', job .. ':rows:' .. channel, rows) end
end
if channels > (tonumber(call('HGET', job, 'channels')) or 0) then call('HSET', job, 'channels', channels) end

bulk('HDEL', job .. ':failures', ARGV, span())
bulk('HSET', job .. ':failures', ARGV, span())

-- A memo begins with the job and the pass that last used it.
local stamp = take()
bulk('HSET', folder .. ':memos', ARGV, span())
local first, last = span()
for i = first, last do
  local memo = call('HGET', folder .. ':memos', ARGV[i])
  if memo then call('HSET', folder .. ':memos', ARGV[i], stamp .. memo:sub(#stamp + 1)) end
end

local receipts, outlived = take(), number()
if outlived > 0 then call('LTRIM', of(me, 'receipts'), outlived, -1) end
if receipts ~= '' then call('RPUSH', of(me, 'receipts'), receipts) end

for _ = 1, number() do
  local key = take()
  call('HSET', job .. ':cookies', key, me .. take())
  call('ZADD', job .. ':cookie-order', call('HINCRBY', job, 'cookie', 1), key)
end

write_ledger()
unlock(me)
