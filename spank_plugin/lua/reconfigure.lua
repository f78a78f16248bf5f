-- slurmctld forgets the nodes' features when it starts or is reconfigured, and refuses a job that
-- names one until Davit has written them again. This tells whether it is in that state.

-- In case nobody confirms the features. They are back by then.
local LONGEST_WAIT = 15

local function process_id(name)
  local file = io.open("/proc/" .. name .. "/stat")
  if not file then return nil end
  local id = file:read("*n")
  file:close()
  return id
end

-- slurmctld loads scripts in its main thread when it starts, and in another after an edit.
local state = package.loaded["davit.reconfigure"]
  or { records = {}, has_started = process_id("self") == process_id("thread-self") }
package.loaded["davit.reconfigure"] = state

local reconfigure = {}

-- For every submission. Before 23.11 the only sign of a reconfigure is that each partition has a
-- new record.
function reconfigure.watch(part_list)
  local records, is_new = {}, false
  for name, partition in pairs(part_list or {}) do
    records[name] = (getmetatable(partition) or {})._part_rec_ptr
    local known = state.records[name]
    is_new = is_new or records[name] and (state.has_started or known and known ~= records[name])
  end
  if is_new then state.records, state.has_started, state.since = {}, false, os.time() end
  for name, record in pairs(records) do state.records[name] = record end
end

-- Davit says that the features are back with a trial submission of this name. A user who forges
-- it gains nothing.
function reconfigure.take_confirmation(job_desc, part_list)
  if job_desc.name ~= "davit:features-restored" then return false end
  reconfigure.watch(part_list)
  state.has_started, state.since = false, nil
  return true
end

function reconfigure.features_may_be_lost()
  return state.since ~= nil and math.abs(os.time() - state.since) < LONGEST_WAIT
end

return reconfigure
