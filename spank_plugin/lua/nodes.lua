-- The nodes with cards that a job could run on, by its partition and by the nodes that it names.

local import = ...
local text, given, hosts_of = import("text"), import("given"), import("hostlist")
local meets = import("constraint")

local function count(set)
  local total = 0
  for _ in pairs(set) do total = total + 1 end
  return total
end

-- The sets of nodes that are open to the job, and their name. Nothing if any node may be.
local function partitions_of(job_desc, part_list)
  local reservation = (slurm.reservations or {})[job_desc.reservation or ""]
  if reservation and reservation.node_list then
    return { hosts_of(reservation.node_list) }, "reservation " .. job_desc.reservation
  end
  local asked, sets, names = text.split(job_desc.partition, ","), {}, {}
  for _, partition in pairs(not job_desc.reservation and part_list or {}) do
    if #asked == 0 and partition.flag_default == 1 or text.contains(asked, partition.name) then
      sets[#sets + 1], names[#names + 1] = hosts_of(partition.nodes), partition.name
    end
  end
  if #sets > 0 then return sets, "partition " .. table.concat(names, ",") end
end

local function in_any(sets, node)
  for _, set in ipairs(sets) do
    if set[node] then return true end
  end
  return false
end

-- Gives a test for a node. A feature that the snapshot does not list is left for Slurm to judge.
local function constraint_test(snapshot, constraint)
  return function(node)
    return not constraint or meets(constraint, function(feature)
      local line = snapshot("feature", text.percent_encoded(feature))[1]
      return not line or hosts_of(line[2])[node]
    end)
  end
end

-- The firmwares that a shell runs, as the keys of a table.
local function firmwares_of(line)
  if not line.set then
    line.set = {}
    for _, firmware in ipairs(text.split(line[3], ",")) do line.set[firmware] = true end
  end
  return line.set
end

-- Gives an object that says whether a zone has the nodes that the job needs.
return function(snapshot, job_desc, part_list, least)
  local sets, place = partitions_of(job_desc, part_list)
  local named, excluded = hosts_of(job_desc.req_nodes), hosts_of(job_desc.exc_nodes)
  least = least or given(job_desc.min_nodes) or 1
  local must_have = count(named)
  -- Later releases take a list that is longer than the job as one to choose from.
  local is_a_choice = must_have > (given(job_desc.max_nodes) or must_have)
  if is_a_choice then must_have = 0 end

  local groups, suits_user = {}, constraint_test(snapshot, job_desc.features)
  for _, line in ipairs(snapshot("nodes")) do
    local group = { zone = line[1], board = line[2], cards = tonumber(line[3]),
      in_service = tonumber(line[4]), shell = line[5], open = 0, named = 0, meeting = 0 }
    for node in pairs(hosts_of(line[6])) do
      if (not sets or in_any(sets, node)) and not excluded[node]
        and (named[node] or not is_a_choice) then
        group.open = group.open + 1
        if suits_user(node) then group.meeting = group.meeting + 1 end
        if named[node] then group.named = group.named + 1 end
      end
    end
    groups[#groups + 1] = group
  end

  -- Slurm does not show a script a reservation that was made in the second of the last one.
  local nodes = { needed = math.max(least, must_have),
    are_unknown = job_desc.reservation and not sets }

  -- How many of the job's nodes are in groups that pass, how many of those that it must have, and
  -- how many that meet its constraint.
  local function tally(zone, passes)
    local open, of_named, meeting = 0, 0, 0
    for _, group in ipairs(groups) do
      if group.zone == zone and passes(group) then
        open, of_named, meeting = open + group.open, of_named + group.named, meeting + group.meeting
      end
    end
    return open, of_named, meeting
  end

  local function too_few(open, of_named)
    return #groups > 0 and (open < nodes.needed or of_named < must_have)
  end

  -- Whether too few of those with so many cards pass. A constraint that too few of them meet anyway
  -- is for Slurm to refuse.
  local function too_few_pass(zone, board, cards, passes)
    local function has_cards(group) return group.board == board and group.cards >= cards end
    local could_meet = select(3, tally(zone, has_cards)) >= nodes.needed
    local open, of_named, meeting =
      tally(zone, function(group) return has_cards(group) and passes(group) end)
    return too_few(could_meet and meeting or open, of_named)
  end

  function nodes.reach(zone)
    local open, of_named = tally(zone, function() return true end)
    return open > 0 and (must_have == 0 or of_named > 0)
  end

  -- Whether too few have enough cards in service.
  function nodes.are_out(zone, board, cards)
    return too_few_pass(zone, board, cards, function(group) return group.in_service >= cards end)
  end

  function nodes.shell_runs(shell, firmware)
    local line = snapshot("runs", shell)[1]
    return line and firmwares_of(line)[firmware]
  end

  -- Whether too few have a shell for any of the firmwares.
  function nodes.lack_shell(zone, board, cards, firmwares)
    return too_few_pass(zone, board, cards, function(group)
      for _, firmware in ipairs(firmwares) do
        if nodes.shell_runs(group.shell, firmware) then return true end
      end
    end)
  end

  -- Why the zone can never give the job so many cards on each node, if it cannot.
  function nodes.shortage(zone, board, cards)
    local open, of_named = tally(zone, function(group)
      return group.board == board and group.cards >= cards
    end)
    if not too_few(open, of_named) then return nil end
    local what = string.format("%s in zone %s", text.counted(cards, board .. " card"), zone)
    if of_named < must_have then
      return string.format("not every node of --nodelist%s has %s. See: davit card list",
        place and " is in " .. place .. " and" or "", what)
    end
    return string.format("the job needs %s with %s, but %s has %d%s. See: davit zone list",
      text.counted(nodes.needed, "node"), what, place or "the cluster", open,
      job_desc.exc_nodes and " that it does not exclude" or "")
  end

  return nodes
end
