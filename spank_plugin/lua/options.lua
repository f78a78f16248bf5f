-- What a job asks of Davit: from the plugin, or else from the top of its script.

local text = (...)("text")

local NAMES = { ["fpga-fw"] = "firmware", ["fpga-module"] = "modules", ["fpga-zone"] = "zone",
  ["fpgas-per-task"] = "per_task", ["fpga-fresh"] = "fresh", ["ib-sl"] = "class" }

local options = {}

local function plugin_variable(job_desc, name)
  for _, entry in pairs(job_desc.spank_job_env or {}) do
    if entry:sub(1, #name + 1) == name .. "=" then return entry:sub(#name + 2) end
  end
end

local function read_directive(line, found)
  local words = text.split(line:gsub("%s#.*", ""), " \t")
  for i, word in ipairs(words) do
    local name, rest = word:match("^%-%-([%a-]+)(.*)$")
    local key = NAMES[name or ""]
    if key then
      local value = key == "fresh" and "" or rest:match("^=(.*)") or words[i + 1] or ""
      value = value:gsub("[\"']", "")
      if (found[key] or value) ~= value then
        text.refuse("the script gives --%s twice, with different values%s", name,
          key == "firmware" and "; for a card of each, write --fpga-fw=A,B" or "")
      end
      found[key] = value
    end
  end
end

-- Those before the first command, and of the first part of a heterogeneous job.
local function directives(script)
  local found = {}
  if not (script:find("--fpga", 1, true) or script:find("--ib-sl", 1, true)) then return found end
  for line in script:gmatch("[^\r\n]+") do
    local rest = line:match("^#SBATCH(%s.*)") or line:match("^%s*#SCRON(.*)")
    if not line:find("^%s*#") and line:find("%S") then break end
    if rest and (rest:find("^%s+hetjob") or rest:find("^%s+packjob")) then break end
    if rest then read_directive(rest, found) end
  end
  return found
end

-- scrontab drops a plugin's options, and slurmrestd loads no plugin, but both send the script.
function options.of(job_desc)
  local is_later_part = (job_desc.het_job_offset or 0) % 0xfffffffe > 0
  local asked = directives(not is_later_part and job_desc.script or "")
  for name, key in pairs(NAMES) do
    asked[key] = plugin_variable(job_desc, "_SLURM_SPANK_OPTION_davit_" .. name:gsub("-", "_"))
      or asked[key]
  end
  asked.own_image = plugin_variable(job_desc, "DAVIT_OWN_IMAGE")
  if asked.per_task then
    if not asked.per_task:find("^%d%d?%d?$") then
      text.refuse("--fpgas-per-task needs a number of cards, not %s", text.quoted(asked.per_task))
    end
    asked.per_task = tonumber(asked.per_task) > 0 and tonumber(asked.per_task) or nil
  end
  return asked
end

-- "A:2,B" as a list of { name, cards }, and the sum of those if the value sets the job's count.
function options.firmware_list(value)
  local list, total = {}, 0
  for entry in (value .. ","):gmatch("([^,]*),") do
    local name, cards = entry:match("^([^:]*):(.*)$")
    if cards and not cards:find("^[1-9]%d?%d?$") then
      text.refuse("%s is not NAME:COUNT, as in --fpga-fw=vadd:2,fft", text.quoted(entry))
    end
    list[#list + 1] = { name = name or entry, cards = tonumber(cards) or 1 }
    total = total + list[#list].cards
  end
  return list, value:find("[:,]") and total or nil
end

return options
