-- How many cards a job has on each node, which Slurm needs to be the same on all.

local import = ...
local text, given, options = import("text"), import("given"), import("options")

local function positive(number) return given(number) ~= 0 and given(number) or nil end

-- The count that --gres or a list of firmwares gives, if either does.
local function stated_count(asked, gres_count)
  if not asked.firmware or asked.firmware:find("/") then return gres_count end
  local _, listed = options.firmware_list(asked.firmware)
  if listed and gres_count and listed ~= gres_count then
    text.refuse_gres("--fpga-fw names %s, but --gres asks for %d", text.counted(listed, "card"),
      gres_count)
  end
  return listed or gres_count
end

local function most_on_a_node(snapshot)
  local most = 1
  for _, line in ipairs(snapshot("board")) do most = math.max(most, tonumber(line[2])) end
  return most
end

-- Gives the layouts to try, the best first: each has a `count` of cards, and the `tasks` on a node
-- and the `nodes` if those are to be set.
return function(snapshot, job_desc, asked, gres_count)
  local count, per_task = stated_count(asked, gres_count), asked.per_task
  if count == 0 then text.refuse_gres("a job with these options needs at least one card") end
  if not per_task then return { { count = count or 1 } } end

  local tasks, nodes = positive(job_desc.num_tasks), positive(job_desc.min_nodes)
  local on_a_node = positive(job_desc.ntasks_per_node)
    or tasks and nodes and math.ceil(tasks / nodes)
  if count and count < (on_a_node or 1) * per_task then
    text.refuse_gres("%s on a node with --fpgas-per-task=%d need more than the %s asked for",
      text.counted(on_a_node or 1, "task"), per_task, text.counted(count, "card"))
  end
  if on_a_node or not tasks then
    return { { count = count or (on_a_node or 1) * per_task, tasks = on_a_node } }
  end
  -- As few nodes as will do, filled evenly.
  local layouts = {}
  local most = math.min(tasks, math.floor((count or most_on_a_node(snapshot)) / per_task))
  for fill = math.max(most, 1), 1, -1 do
    nodes = math.ceil(tasks / fill)
    local even = math.ceil(tasks / nodes)
    layouts[#layouts + 1] = { count = count or even * per_task, tasks = even, nodes = nodes }
  end
  return layouts
end
