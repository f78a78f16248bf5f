-- Stands in for slurmctld. Gives a function that submits a job and then edits it, each written as
-- lines of KEY=VALUE with ~ for a line break. That returns the refusal or "", and the AdminComment.

local davit_lua, snapshot = ...
local said
local function say(...) said = string.format(...) end
_G.slurm = { SUCCESS = 0, ERROR = -1, log_user = say, log_info = say }
local davit = dofile(davit_lua)
davit.snapshot = snapshot

local OPTION = "_SLURM_SPANK_OPTION_davit_"
local variables = { fpga_fw = OPTION .. "fpga_fw", fpga_module = OPTION .. "fpga_module",
  fpga_zone = OPTION .. "fpga_zone", ib_sl = OPTION .. "ib_sl", own_image = "DAVIT_OWN_IMAGE" }
local fields = { tres_per_node = true, tres_per_job = true, features = true, prefer = true,
  licenses = true, account = true, comment = true, admin_comment = true, array_inx = true }

local function job_of(lines)
  local job = { spank_job_env = {}, user_id = 1000, group_id = 100, user_name = "user" }
  for key, written in lines:gmatch("([%w_]+)=([^\n%z]*)") do
    local value = written:gsub("~", "\n")
    if fields[key] then job[key] = value end
    if variables[key] then table.insert(job.spank_job_env, variables[key] .. "=" .. value) end
  end
  return job
end

return function(submitted, edited)
  local job, edit = job_of(submitted), job_of(edited)
  if davit.submit(job) ~= 0 then return said, "" end
  job.array_job_id, job.het_job_id = 0, 0
  return davit.modify(edit, job) ~= 0 and said or "", job.admin_comment or ""
end
