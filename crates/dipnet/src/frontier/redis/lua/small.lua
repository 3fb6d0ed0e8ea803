-- The short operations. Each can be sent twice.
local operation = take()
if not is_member() then return redis.error_reply(FENCED) end

if operation == 'beat' then
  call('HSET', workers, me, now)

elseif operation == 'leave' then
  dismiss(me)

-- Says which fingerprints are new, or were this owner's already.
elseif operation == 'visit' then
  local owner, firsts = take(), {}
  local first, last = span()
  for i = first, last do
    local known = call('HGET', job .. ':seen', ARGV[i])
    if not known then call('HSET', job .. ':seen', ARGV[i], owner) end
    firsts[#firsts + 1] = (not known or known == owner) and 1 or 0
  end
  return firsts

-- Locks ledger entries until the caller's next commit, and reads them. All or none, so that no two wait for each other.
elseif operation == 'reserve' then
  local first, last = span()
  local entries = {}
  for i = first, last do
    if (call('HGET', locks, ARGV[i]) or me) ~= me then return false end
  end
  for i = first, last do
    call('HSET', locks, ARGV[i], me)
    entries[#entries + 1] = call('HGET', folder .. ':ledger', ARGV[i])
  end
  bulk('SADD', of(me, 'locked'), ARGV, first, last)
  return entries

elseif operation == 'swap' then
  local key, existed, was, value = take(), flag(), take(), take()
  local found = call('HGET', folder .. ':ledger', key)
  if found == value then return 1 end
  if found ~= (existed and was) or (call('HGET', locks, key) or me) ~= me then return 0 end
  call('HSET', folder .. ':ledger', key, value)
  return 1

elseif operation == 'write' then
  write_ledger()

elseif operation == 'forget' then
  bulk('HDEL', folder .. ':memos', ARGV, span())

elseif operation == 'finish' then
  call('HSET', job, 'finished', 1)
  call('HINCRBY', root, 'turn', 1)
  call('UNLINK', job .. ':receipts')
  -- `--retry-failed` needs the rows and fingerprints.
  if call('EXISTS', job .. ':failures') == 0 then drop_rows() end

-- Books the next turn of a rate, and gives the microseconds until it comes. Turns are not worth a write to disk.
elseif operation == 'turn' then
  redis.set_repl(redis.REPL_NONE)
  local key, interval, micros = root .. ':turn:' .. take(), number(), clock[1] * 1000000 + clock[2]
  local turn = math.max(micros, tonumber(call('GET', key)) or 0)
  call('SET', key, turn + interval, 'PX', math.ceil((turn + interval - micros) / 1000) + 1)
  return turn - micros
end
