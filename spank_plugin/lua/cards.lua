-- Which cards can serve a job: its zone, its firmware or modules, and a board.

local text = (...)("text")
local split, quoted, listed, refuse = text.split, text.quoted, text.listed, text.refuse
local placement, options, contains = (...)("placement"), (...)("options"), text.contains

local cards = {}

-- Slurm takes 1,024 bytes for a preference, which names each firmware twice.
local ROOM_FOR_FIRMWARES, BYTES_AROUND_EACH = 400, #"davit_can_|"

local function account_of(job_desc) return job_desc.account or job_desc.default_account end

-- The zones to try: the one that was named, or else the default, unless the job's nodes are only in
-- others. A cluster without zones has one without a name.
local function find_zones(snapshot, asked, nodes)
  local names, default, reached = {}, { traits = {} }, {}
  for _, line in ipairs(snapshot("zone")) do
    local zone = { name = line[1], traits = split(line[2], ","), flash_accounts = line[3] }
    if zone.name == asked then return { zone } end
    if contains(zone.traits, "default") then default = zone end
    if nodes.reach(zone.name) then reached[#reached + 1] = zone end
    names[#names + 1] = zone.name
  end
  if asked then
    refuse("unknown zone %s%s Choose from: %s", quoted(asked), text.did_you_mean(asked, names),
      listed(names))
  end
  return (#reached == 0 or contains(reached, default)) and { default } or reached
end

local function may_flash(job_desc, zone)
  return not zone.flash_accounts or contains(split(zone.flash_accounts, ","), account_of(job_desc))
end

-- Nothing if the job may use the firmware. Else who may, and whether the user could still be among
-- them: "*" stands for the members of a group that cannot be listed, and then the agent decides.
local function limited_to(snapshot, job_desc, name)
  local allowed, unsure = {}, false
  for _, line in ipairs(snapshot("limit", name)) do
    local kind, who = line[2], line[3]
    if kind == "account" and who == account_of(job_desc) then return nil end
    if kind == "group" then
      local members = split(line[5], ",")
      if tonumber(line[4]) == job_desc.group_id or contains(members, job_desc.user_name) then
        return nil
      end
      unsure = unsure or contains(members, "*") or not job_desc.user_name
    end
    allowed[#allowed + 1] = kind .. " " .. who
  end
  return #allowed > 0 and listed(allowed) or nil, unsure
end

local function may_use(snapshot, job_desc, name)
  local allowed, unsure = limited_to(snapshot, job_desc, name)
  return not allowed or unsure
end

-- For a refusal: the words at `position` in the lines whose firmware the job may use, each once.
local function usable_names(snapshot, job_desc, kind, position)
  local names, seen = {}, {}
  for _, line in ipairs(snapshot(kind)) do
    local name = line[position]
    if not seen[name] and may_use(snapshot, job_desc, line[1]) then
      names[#names + 1], seen[name] = name, true
    end
  end
  return names
end

local function find_firmware(snapshot, job_desc, asked)
  local name, version = asked:match("^([^@]*)@(.*)$")
  name = name or asked
  local versions, states = {}, {}
  for _, line in ipairs(snapshot("firmware", name)) do
    states[line[2]] = line[3]
    if line[3] ~= "retired" then versions[#versions + 1] = line[2] end
    if line[3] == "current" then version = version or line[2] end
  end
  if not next(states) then
    local usable = usable_names(snapshot, job_desc, "firmware", 1)
    refuse("unknown firmware %s%s Choose from: %s. See: davit fw list", quoted(name),
      name:find("%.%a+$") and "; for a file, write --fpga-fw=./FILE."
      or text.did_you_mean(name, usable), listed(usable))
  end
  if not version then
    refuse("firmware %s has no current version. Name one as NAME@VERSION from: %s", quoted(name),
      listed(versions))
  end
  if not contains(versions, version) then
    refuse(states[version] and "firmware %s has retired version %s. Choose from: %s"
      or "firmware %s has no version %s. Choose from: %s", quoted(name), quoted(version),
      listed(versions))
  end
  local allowed, unsure = limited_to(snapshot, job_desc, name)
  if allowed and not unsure then
    text.refuse_access("firmware %s is only for: %s", quoted(name), allowed)
  end
  return name .. "@" .. version
end

-- Whether the firmware has all the modules, and a slot for each that needs one.
local function offers_modules(snapshot, firmware, modules)
  local missing, used = #modules, {}
  for _, line in ipairs(snapshot("module", firmware, "@")) do
    local size = line[4]
    if contains(modules, line[3]) then
      used[size] = (used[size] or 0) + 1
      if size == "fixed" or used[size] <= tonumber(line[5]) then missing = missing - 1 end
    end
  end
  return missing == 0
end

local function check_modules(snapshot, job_desc, asked)
  local modules = {}
  local function usable() return usable_names(snapshot, job_desc, "module", 3) end
  for _, module in ipairs(split(asked, ",")) do
    if #snapshot("module", module, 3) == 0 then
      refuse("unknown module %s%s Choose from: %s. See: davit fw list -m", quoted(module),
        text.did_you_mean(module, usable()), listed(usable()))
    end
    if not contains(modules, module) then modules[#modules + 1] = module end
  end
  if #modules == 0 then
    refuse("--fpga-module needs a module. Choose from: %s", listed(usable()))
  end
  return modules
end

-- The current firmwares that have all the modules, first those that some card holds. A catalog can
-- have hundreds, so the list stays with the snapshot's line.
local function current_with(snapshot, modules)
  local lines, key = snapshot("module", modules[1], 3), table.concat(modules, ",")
  if lines.key == key then return lines.firmwares end
  local held, others = {}, {}
  for _, line in ipairs(lines) do
    local firmware = line[1] .. "@" .. line[2]
    if (snapshot("firmware", firmware, "@")[1] or {})[3] == "current"
      and offers_modules(snapshot, firmware, modules) then
      table.insert(#snapshot("held", firmware, "@") > 0 and held or others, firmware)
    end
  end
  for _, firmware in ipairs(others) do held[#held + 1] = firmware end
  lines.key, lines.firmwares = key, held
  return held
end

-- The first that fit into a constraint, and one for each shell that runs none of those.
local function shortlist(snapshot, nodes, firmwares)
  local kept, room = {}, ROOM_FOR_FIRMWARES
  for _, firmware in ipairs(firmwares) do
    room = room - #firmware - BYTES_AROUND_EACH
    if room < 0 and #kept > 0 then break end
    kept[#kept + 1] = firmware
  end
  for _, line in ipairs(snapshot("runs")) do
    for _, firmware in ipairs(firmwares) do
      if nodes.shell_runs(line[1], firmware) then
        if not contains(kept, firmware) then kept[#kept + 1] = firmware end
        break
      end
    end
  end
  table.sort(kept)
  return kept
end

local function firmwares_with(snapshot, job_desc, named, modules)
  local candidates = not named and current_with(snapshot, modules)
    or offers_modules(snapshot, named, modules) and { named } or {}
  local found, doubtful = {}, {}
  local any_private = #snapshot("limit") > 0
  for _, firmware in ipairs(candidates) do
    local allowed, unsure
    if any_private then
      allowed, unsure = limited_to(snapshot, job_desc, firmware:match("^[^@]*"))
    end
    if not allowed or unsure then table.insert(allowed and doubtful or found, firmware) end
  end
  -- One that the agent may refuse must not steer the job away from one that it will not.
  if #found == 0 then found = doubtful end
  if #found == 0 then
    refuse("%s %s%s. See: davit fw list -m", named and named .. " cannot hold"
      or "no firmware that you may use can hold", listed(modules),
      #modules > 1 and " at once" or "")
  end
  return found
end

-- The boards that run any of the firmwares, those that need no new shell first.
local function firmware_offers(snapshot, job_desc, zone, firmwares)
  local offers, needs_flash = {}, false
  for _, kind in ipairs({ "offer", "flash-offer" }) do
    for _, firmware in ipairs(firmwares) do
      for _, line in ipairs(snapshot(kind, firmware, "@")) do
        if line[6] == zone.name then
          needs_flash = kind == "flash-offer"
          if not needs_flash or may_flash(job_desc, zone) then
            table.insert(offers, { board = line[3], most = tonumber(line[4]), firmware = firmware,
              digests = split(line[5], ","), nodes = needs_flash and 0 or tonumber(line[7]) })
          end
        end
      end
    end
  end
  if #offers == 0 and needs_flash and zone.flash_accounts == "," then
    text.refuse_access("%s needs a shell change, which only some accounts may cause, and Slurm "
      .. "does not enforce accounts; tell an administrator", table.concat(firmwares, " or "))
  elseif #offers == 0 then
    text.refuse_nodes("no card has the shell that %s was built for%s. See: davit fw show %s",
      table.concat(firmwares, " or "), needs_flash and ", and only these accounts may cause a "
      .. "shell change: " .. zone.flash_accounts or "", firmwares[1]:match("^[^@]*"))
  end
  return offers
end

-- The first offer, and so the most plentiful board, that has enough cards on enough nodes.
local function choose_offer(offers, wanted, subject)
  local choices, shortage = {}, nil
  for _, offer in ipairs(offers) do
    if (not wanted.board or wanted.board == offer.board) and wanted.count <= offer.most then
      local lacking = wanted.nodes.shortage(wanted.zone, offer.board, wanted.count)
      if not lacking then return offer end
      shortage = shortage or lacking
    end
    local choice = string.format("up to %d of %s", offer.most, offer.board)
    if not contains(choices, choice) then choices[#choices + 1] = choice end
  end
  if shortage then text.refuse_nodes("%s", shortage) end
  text.refuse_gres("no node has %d%s card%s%s. One node can give: %s", wanted.count,
    wanted.board and " " .. quoted(wanted.board) or "", wanted.count == 1 and "" or "s",
    subject and " for " .. subject or "", listed(choices))
end

-- The values of `key` in the offers that are as good as the chosen one.
local function alike(offers, chosen, wanted, key)
  local values = {}
  for _, offer in ipairs(offers) do
    if offer.board == chosen.board and wanted.count <= offer.most
      and not contains(values, offer[key]) then values[#values + 1] = offer[key] end
  end
  return table.concat(values, ",")
end

local function pin_bare(snapshot, zone, wanted)
  local offers = {}
  for _, line in ipairs(snapshot("board")) do
    if line[3] == zone.name then
      table.insert(offers, { board = line[1], most = tonumber(line[2]) })
    end
  end
  return choose_offer(offers, wanted).board, ""
end

-- What the plugin found in the file: DIGEST:PLATFORM:INTERFACE:PATH, or unreadable:CAUSE:PATH.
-- A job that waits for another may wait for its build, so its file is read only when it starts.
-- So is that of a job which no plugin has seen.
local function own_image_of(job_desc, asked)
  if not asked.own_image then
    local path = asked.firmware:find("^/") and asked.firmware
      or (job_desc.work_dir or "") .. "/" .. asked.firmware
    return { path = text.percent_encoded(path) }
  end
  local cause, path = asked.own_image:match("^unreadable:([^:]*):(/[%w%%/._-]+)$")
  local waits = (job_desc.dependency or "") ~= ""
  if cause and waits then return { path = path } end
  if cause then refuse("--fpga-fw: %s", (text.percent_decoded(cause):gsub("%c", " "))) end
  local image = {}
  image.digest, image.platform, image.interface, image.path =
    asked.own_image:match("^([0-9a-f]+):([%w%%._-]*):([%w%%._-]*):(/[%w%%/._-]+)$")
  if #(image.digest or "") ~= 64 then refuse("--fpga-fw: the image file was not examined") end
  return waits and { path = image.path } or image
end

local function pin_own_image(snapshot, zone, wanted, image)
  if not contains(zone.traits, "own-images") then
    local zones = {}
    for _, line in ipairs(snapshot("zone")) do
      if contains(split(line[2], ","), "own-images") then zones[#zones + 1] = line[1] end
    end
    text.refuse_access(
      "this zone does not run your own image files. Zones that do (--fpga-zone): %s", listed(zones))
  end
  local offers = {}
  for _, line in ipairs(snapshot("shell")) do
    local interfaces = line[4] == "-" and {} or split(line[4], ",")
    local fits = not image.digest or line[1] == image.platform
    if image.digest and image.interface ~= "" and #interfaces > 0 then
      fits = contains(interfaces, image.interface)
    end
    if fits and line[5] == zone.name then
      table.insert(offers, { shell = line[1], board = line[2], most = tonumber(line[3]) })
    end
  end
  if #offers == 0 then
    text.refuse_nodes("no card of this zone has a shell for the file's platform, %s",
      quoted(image.platform or ""))
  end
  local chosen = choose_offer(offers, wanted, "this file")
  return chosen.board, string.format(";file=%s%s;shells=%s", image.path,
    image.digest and ";image=" .. image.digest or "", alike(offers, chosen, wanted, "shell"))
end

-- Returns the offers, the best of them, and whether the job must wait for a "shell" or an "image".
local function find_offer(snapshot, job_desc, zone, wanted, firmwares)
  local offers = firmware_offers(snapshot, job_desc, zone, firmwares)
  local subject = table.concat(firmwares, " or ")
  local chosen = choose_offer(offers, wanted, subject)
  local too_few = chosen.nodes < wanted.nodes.needed and #firmwares == 1
    or wanted.nodes.lack_shell(zone.name, chosen.board, wanted.count, firmwares)
  if too_few and offers[#offers].nodes > 0 then
    text.refuse_nodes("too few of the nodes that the job may use have the shell that %s was built "
      .. "for. See: davit shell list", subject)
  end
  local awaited = too_few and "shell" or nil
  if #snapshot("lost", chosen.firmware, "@") > 0 then awaited = awaited or "image" end
  return offers, chosen, awaited
end

local function digests_for(offers, board)
  local digests = {}
  for _, offer in ipairs(offers) do
    for _, digest in ipairs(offer.board == board and offer.digests or {}) do
      if not contains(digests, digest) then digests[#digests + 1] = digest end
    end
  end
  return digests
end

local function pin_firmware(snapshot, job_desc, zone, wanted, name, asked_modules)
  local named = name and find_firmware(snapshot, job_desc, name)
  local modules = asked_modules and check_modules(snapshot, job_desc, asked_modules)
  local firmwares = not modules and { named }
    or shortlist(snapshot, wanted.nodes, firmwares_with(snapshot, job_desc, named, modules))
  local offers, chosen, awaited = find_offer(snapshot, job_desc, zone, wanted, firmwares)
  if modules then
    return chosen.board, string.format(";modules=%s;from=%s", table.concat(modules, ","),
      alike(offers, chosen, wanted, "firmware")), awaited
  end
  return chosen.board,
    ";fw=" .. named .. ";image=" .. table.concat(digests_for(offers, chosen.board), ";image="),
    awaited
end

-- A node's cards of one board all have one shell, so the firmwares need one in common.
local function pin_mix(snapshot, job_desc, zone, wanted, list)
  local firmwares, boards = {}, {}
  for i, entry in ipairs(list) do firmwares[i] = find_firmware(snapshot, job_desc, entry.name) end
  for _, line in ipairs(snapshot("runs")) do
    local all = (wanted.board or line[2]) == line[2]
    for _, firmware in ipairs(firmwares) do
      all = all and wanted.nodes.shell_runs(line[1], firmware)
    end
    if all then boards[#boards + 1] = line[2] end
  end
  if #boards == 0 then
    text.refuse_nodes("no one shell%s runs all of %s, and a node's cards share their shell. %s",
      wanted.board and " of " .. quoted(wanted.board) or "", listed(firmwares),
      "See: davit shell list")
  end
  return text.first_that_serves(boards, function(board)
    local fields, awaited = "", nil
    for i, firmware in ipairs(firmwares) do
      local offers, _, needs = find_offer(snapshot, job_desc, zone,
        setmetatable({ board = board }, { __index = wanted }), { firmware })
      fields = fields .. string.format(";share=%d:%s:%s", list[i].cards, firmware,
        table.concat(digests_for(offers, board), ","))
      awaited = awaited or needs
    end
    return board, fields, awaited
  end)
end

local function pin_in_zone(snapshot, job_desc, zone, wanted, asked)
  if asked.firmware and asked.firmware:find("/") then
    if asked.modules then refuse("--fpga-module does not go with your own image file") end
    return pin_own_image(snapshot, zone, wanted, own_image_of(job_desc, asked))
  end
  local list = asked.firmware and options.firmware_list(asked.firmware) or { {} }
  if #list > 1 then
    if asked.modules then refuse("--fpga-module does not go with a list of firmwares") end
    return pin_mix(snapshot, job_desc, zone, wanted, list)
  end
  if not asked.firmware and not asked.modules then return pin_bare(snapshot, zone, wanted) end
  return pin_firmware(snapshot, job_desc, zone, wanted, list[1].name, asked.modules)
end

-- `wanted` has the count on each node, the job's nodes, and maybe a board. Returns the board, the
-- cards' part of the pin, and what no node can give the job yet: a "shell", an "image" or "cards".
function cards.pin(snapshot, job_desc, wanted, asked)
  return text.first_that_serves(find_zones(snapshot, asked.zone, wanted.nodes), function(zone)
    wanted.zone = zone.name
    local board, rest, awaited = pin_in_zone(snapshot, job_desc, zone, wanted, asked)
    if contains(zone.traits, "fenced") then rest = rest .. ";zone=" .. zone.name end
    if wanted.nodes.are_unknown or wanted.nodes.are_out(zone.name, board, wanted.count) then
      awaited = awaited or "cards"
    end
    if asked.per_task then rest = rest .. ";per_task=" .. asked.per_task end
    if asked.fresh then rest = rest .. ";fresh=1" end
    return board, string.format(";cards=%d;board=%s%s", wanted.count, board, rest), awaited
  end)
end

-- What a node must have for a pinned request, and what it had better have.
function cards.features(pinned, pin)
  local terms, preferred = {}, nil
  local firmwares = split(pinned("fw") or pinned("from"), ",")
  if #firmwares > 0 then
    terms[1] = placement.any_of("davit_can_", firmwares)
    preferred = placement.any_of("davit_fw_", firmwares)
  elseif pinned("shells") then
    terms[1] = placement.any_of("davit_shell_", split(pinned("shells"), ","))
  end
  for firmware in (pin or ""):gmatch(";share=%d+:([^:]*)") do
    local term = "davit_can_" .. firmware
    if not contains(terms, term) then terms[#terms + 1] = term end
    preferred = preferred or "davit_fw_" .. firmware
  end
  if pinned("zone") then terms[#terms + 1] = "davit_zone_" .. pinned("zone") end
  return terms, preferred
end

return cards
