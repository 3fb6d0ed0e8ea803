-- Makes the caller a worker, beginning or reopening the pass if told to. Gives nothing if the queue has changed
-- since the caller looked.
local format, turn, label, action = take(), number(), take(), take()
if not is_member() then
  if (tonumber(call('HGET', root, 'turn')) or 0) ~= turn then return false end
  call('HINCRBY', root, 'turn', 1)
  if action ~= 'join' then
    for worker in pairs(silences()) do dismiss(worker) end
    folder, job = take(), take()
    call('HSET', root, 'format', format, 'folder', folder, 'job', job)
    call('HSET', job, 'label', take())
  end
  if action == 'reopen' then
    call('HDEL', job, 'finished')
  elseif action == 'begin' then
    for _, lane in ipairs(call('ZRANGE', job .. ':lanes', 0, -1)) do call('UNLINK', job .. ':lane:' .. lane) end
    for _, key in ipairs({ 'lanes', 'counts', 'stages', 'sent', 'failures', 'tallies' }) do
      call('UNLINK', job .. ':' .. key)
    end
    drop_rows()
    call('HDEL', job, 'finished', 'queued', 'unfinished', 'joined')
    if not flag() then call('UNLINK', job .. ':cookies', job .. ':cookie-order') end
    call('HSET', folder .. ':jobs', take(), take())
    call('HSET', job, 'head', take())
    call('HSET', job .. ':tallies', 'seeds', take())
    add_tasks()
  end
  call('HSET', workers, me, now)
  local serial = call('HINCRBY', job, 'joined', 1)
  call('HSET', of(me, 'worker'), 'label', label, 'serial', serial, 'commits', 0, 'leases', 0, 'busy', 1)
end
local serial = tonumber(call('HGET', of(me, 'worker'), 'serial'))
-- Once the results are being written, a newcomer must not put back the pieces of earlier ones.
local reuses = publisher and 0 or call('EXISTS', folder .. ':memos')
return { serial, reuses, call('HVALS', job .. ':tallies'), cookies_since(0) }
