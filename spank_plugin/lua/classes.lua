-- --ib-sl: which class a job means, and what follows from it.

local text, given = (...)("text"), (...)("given")

local classes = {}

local function find_class(snapshot, asked)
  local level = asked:match("^%d+$") and tonumber(asked)
  local choices = {}
  for _, line in ipairs(snapshot("class")) do
    local class = { name = line[1], level = tonumber(line[2]) }
    if class.name == asked or class.level == level then return class end
    choices[#choices + 1] = string.format("%d (%s)", class.level, class.name)
  end
  text.refuse("--ib-sl: %s is not a service level or class here. Choose from: %s",
    text.quoted(asked), text.listed(choices))
end

-- The class's line of this kind, which starts with its name, or nil if it has none.
local function rule(snapshot, kind, class)
  for _, line in ipairs(snapshot(kind)) do
    if line[1] == class.name then return line end
  end
end

-- Refuses an outsider. If the user may be an unlisted member of some groups, it returns those, and
-- the node decides.
local function check_right(job_desc, snapshot, class)
  local admitted = rule(snapshot, "class_access", class)
  if not admitted or job_desc.user_id == 0 then return end
  local user = string.format("u%d", job_desc.user_id)
  local group = string.format("g%d", job_desc.group_id)
  for index = 2, #admitted do
    if admitted[index] == user or admitted[index] == group then return end
  end
  local in_doubt = rule(snapshot, "class_groups", class)
  if in_doubt then return in_doubt[2] end
  text.refuse("--ib-sl: you are not among the users of class %s; ask an administrator",
    text.quoted(class.name))
end

-- The licenses that hold a class to its limit are Davit's alone to ask for.
function classes.drop_licenses(job_desc)
  if not (job_desc.licenses or ""):find("davit_sl_", 1, true) then return end
  local kept = {}
  for _, license in ipairs(text.split(job_desc.licenses, ",;")) do
    if not license:find("davit_sl_", 1, true) then kept[#kept + 1] = license end
  end
  job_desc.licenses = table.concat(kept, ",")
end

local function add_license(job_desc, snapshot, class)
  classes.drop_licenses(job_desc)
  local limit = rule(snapshot, "class_license", class)
  if not limit then return end
  local others = job_desc.licenses or ""
  if others:find("|", 1, true) then
    text.refuse("--ib-sl: class %s has a limit on its jobs, which Slurm cannot combine with a "
      .. "choice (|) in --licenses", text.quoted(class.name))
  end
  job_desc.licenses = others == "" and limit[2] or others .. "," .. limit[2]
end

-- By user, the class of the last job's first part. Slurm submits the parts one after the other.
local first_part = {}

-- From 23.02 only the first part of a heterogeneous job may have licenses, so it counts for all.
local function count_against_limit(job_desc, snapshot, class)
  local part = given(job_desc.het_job_offset) or 0
  if part == 0 then
    first_part[job_desc.user_id or 0] = class.name
  elseif first_part[job_desc.user_id or 0] == class.name then
    return
  elseif slurm.ESLURM_INVALID_EXTRA and rule(snapshot, "class_license", class) then
    text.refuse("--ib-sl: class %s has a limit on its jobs, so the first part of a heterogeneous "
      .. "job must have it too", text.quoted(class.name))
  end
  add_license(job_desc, snapshot, class)
end

-- For every submission, before the above.
function classes.begin(job_desc)
  classes.drop_licenses(job_desc)
  if (given(job_desc.het_job_offset) or 0) == 0 then first_part[job_desc.user_id or 0] = nil end
end

-- Returns the fields of the pin, and the feature that a node must have for the class, if any.
function classes.submit(job_desc, snapshot, asked)
  local class = find_class(snapshot, asked)
  local groups = check_right(job_desc, snapshot, class)
  count_against_limit(job_desc, snapshot, class)
  local placement = rule(snapshot, "class_feature", class) or {}
  if placement[3] == "nowhere" then
    text.refuse("--ib-sl: no node's ports carry class %s at present; tell an administrator",
      text.quoted(class.name))
  end
  local fields = string.format(";sl=%d;class=%s", class.level, class.name)
  local tos = rule(snapshot, "class_tos", class)
  if tos then fields = fields .. ";tos=" .. tos[2] end
  if rule(snapshot, "class_enforced", class) then fields = fields .. ";enforced=1" end
  return groups and fields .. ";class_groups=" .. groups or fields, placement[2]
end

-- For an edit of a job that has the class. Returns the feature again.
function classes.modify(job_desc, snapshot, class)
  if job_desc.licenses then add_license(job_desc, snapshot, class) end
  return (rule(snapshot, "class_feature", class) or {})[2]
end

return classes
