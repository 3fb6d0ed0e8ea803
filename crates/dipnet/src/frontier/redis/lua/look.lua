-- Describes the queue, and one job's last pass: the job with the given digest or identity, or else the latest.
local wanted_folder, digest, identity = take(), take(), take()
local wanted = job
if wanted_folder then
  identity = call('HGET', wanted_folder .. ':jobs', digest) or identity
  wanted = wanted_folder .. ':' .. identity
end
local present = {}
for worker, silence in pairs(silences()) do
  present[#present + 1] = { call('HGET', of(worker, 'worker'), 'label'), silence, call('HLEN', of(worker, 'held')) }
end
local function pass(key)
  local head, label, finished = unpack(key and call('HMGET', key, 'head', 'label', 'finished') or {})
  return head and { key, label, head, finished and 1 or 0, call('HVALS', key .. ':tallies') } or false
end
local format, turn = unpack(call('HMGET', root, 'format', 'turn'))
return { format, tonumber(turn) or 0, identity or '', present, pass(job), pass(wanted) }
