-- Which cards can serve a job: its zone, its firmware or modules, and a board.

local text = (...)("text")
local split, quoted, listed, refuse = text.split, text.quoted, text.listed, text.refuse
local placement, given = (...)("placement"), (...)("given")

local cards = {}

local function contains(list, wanted)
  for _, item in ipairs(list) do
    if item == wanted then return true end
  end
  return false
end

local function account_of(job_desc) return job_desc.account or job_desc.default_account end

-- A cluster without zones has one without a name.
local function find_zone(snapshot, asked)
  local names = {}
  for _, line in ipairs(snapshot("zone")) do
    local zone = { name = line[1], traits = split(line[2], ","), flash_accounts = line[3] }
    if zone.name == asked or (not asked and contains(zone.traits, "default")) then return zone end
    names[#names + 1] = zone.name
  end
  if asked then
    refuse("unknown zone %s%s Choose from: %s", quoted(asked), text.did_you_mean(asked, names),
      listed(names))
  end
  return { traits = {} }
end

local function may_flash(job_desc, zone)
  return not zone.flash_accounts or contains(split(zone.flash_accounts, ","), account_of(job_desc))
end

-- Nothing if the job may use the firmware. Else who may, and whether the user could still be among
-- them: "*" stands for the members of a group that cannot be listed, and then the agent decides.
local function limited_to(snapshot, job_desc, name)
  local allowed, unsure = {}, false
  for _, line in ipairs(snapshot("limit")) do
    local kind, who = line[2], line[3]
    if line[1] == name then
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
  end
  return #allowed > 0 and listed(allowed) or nil, unsure
end

local function may_use(snapshot, job_desc, name)
  local allowed, unsure = limited_to(snapshot, job_desc, name)
  return not allowed or unsure
end

local function find_firmware(snapshot, job_desc, asked)
  local name, version = asked:match("^([^@]*)@(.*)$")
  name = name or asked
  local names, versions, states = {}, {}, {}
  for _, line in ipairs(snapshot("firmware")) do
    if line[1] ~= names[#names] then names[#names + 1] = line[1] end
    if line[1] == name then
      states[line[2]] = line[3]
      if line[3] ~= "retired" then versions[#versions + 1] = line[2] end
      if line[3] == "current" then version = version or line[2] end
    end
  end
  if not next(states) then
    local usable = {}
    for _, other in ipairs(names) do
      if may_use(snapshot, job_desc, other) then usable[#usable + 1] = other end
    end
    refuse("unknown firmware %s%s Choose from: %s. See: davit fw list", quoted(name),
      text.did_you_mean(name, usable), listed(usable))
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
  if allowed and not unsure then refuse("firmware %s is only for: %s", quoted(name), allowed) end
  return name .. "@" .. version
end

-- Whether the firmware has all the modules, and a slot for each that needs one.
local function offers_modules(snapshot, firmware, modules)
  local missing, used = #modules, {}
  for _, line in ipairs(snapshot("module")) do
    local size = line[4]
    if line[1] .. "@" .. line[2] == firmware and contains(modules, line[3]) then
      used[size] = (used[size] or 0) + 1
      if size == "fixed" or used[size] <= tonumber(line[5]) then missing = missing - 1 end
    end
  end
  return missing == 0
end

local function check_modules(snapshot, job_desc, asked)
  local known, modules = {}, {}
  for _, line in ipairs(snapshot("module")) do
    if not contains(known, line[3]) then known[#known + 1] = line[3] end
  end
  local function usable()
    local names = {}
    for _, line in ipairs(snapshot("module")) do
      if not contains(names, line[3]) and may_use(snapshot, job_desc, line[1]) then
        names[#names + 1] = line[3]
      end
    end
    return names
  end
  for _, module in ipairs(split(asked, ",")) do
    if not contains(known, module) then
      refuse("unknown module %s%s Choose from: %s. See: davit fw list -m", quoted(module),
        text.did_you_mean(module, usable()), listed(usable()))
    end
    if not contains(modules, module) then modules[#modules + 1] = module end
  end
  if #modules == 0 then refuse("--fpga-module needs a module. Choose from: %s", listed(usable())) end
  return modules
end

local function firmwares_with(snapshot, job_desc, named, modules)
  local found, doubtful = {}, {}
  for _, line in ipairs(snapshot("firmware")) do
    local firmware = line[1] .. "@" .. line[2]
    local wanted = firmware == named or (not named and line[3] == "current")
    if wanted and offers_modules(snapshot, firmware, modules) then
      local allowed, unsure = limited_to(snapshot, job_desc, line[1])
      if not allowed or unsure then table.insert(allowed and doubtful or found, firmware) end
    end
  end
  -- One that the agent may refuse must not steer the job away from one that it will not.
  if #found == 0 then found = doubtful end
  if #found == 0 then
    refuse("%s %s at once. See: davit fw list -m", named and named .. " cannot hold"
      or "no firmware that you may use can hold", listed(modules))
  end
  return found
end

-- The boards that run any of the firmwares, those that need no new shell first.
local function firmware_offers(snapshot, job_desc, zone, firmwares)
  local offers, needs_flash = {}, false
  for _, kind in ipairs({ "offer", "flash-offer" }) do
    for _, line in ipairs(snapshot(kind)) do
      local firmware = line[1] .. "@" .. line[2]
      if line[6] == zone.name and contains(firmwares, firmware) then
        needs_flash = kind == "flash-offer"
        if not needs_flash or may_flash(job_desc, zone) then
          table.insert(offers, { board = line[3], most = tonumber(line[4]), firmware = firmware,
            digests = split(line[5], ","), nodes = needs_flash and 0 or tonumber(line[7]) })
        end
      end
    end
  end
  if #offers == 0 and needs_flash and zone.flash_accounts == "," then
    refuse("%s needs a shell change, which only some accounts may cause, and Slurm does not "
      .. "enforce accounts; tell an administrator", table.concat(firmwares, " or "))
  elseif #offers == 0 then
    refuse("no card has the shell that %s was built for%s. See: davit fw show %s",
      table.concat(firmwares, " or "), needs_flash and ", and only these accounts may cause a "
      .. "shell change: " .. zone.flash_accounts or "", firmwares[1]:match("^[^@]*"))
  end
  return offers
end

-- The first offer, and so the most plentiful board, that has enough cards on one node.
local function choose_offer(offers, wanted, subject)
  local choices = {}
  for _, offer in ipairs(offers) do
    if (not wanted.board or wanted.board == offer.board) and wanted.count <= offer.most then
      return offer
    end
    local choice = string.format("up to %d of %s", offer.most, offer.board)
    if not contains(choices, choice) then choices[#choices + 1] = choice end
  end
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

-- `facts` is what the plugin found in the file: DIGEST:PLATFORM:INTERFACE:PATH, escaped.
local function pin_own_image(snapshot, zone, wanted, facts)
  if not contains(zone.traits, "own-images") then
    local zones = {}
    for _, line in ipairs(snapshot("zone")) do
      if contains(split(line[2], ","), "own-images") then zones[#zones + 1] = line[1] end
    end
    refuse("this zone does not run your own image files. Zones that do (--fpga-zone): %s",
      listed(zones))
  end
  local digest, platform, interface, path =
    (facts or ""):match("^([0-9a-f]+):([%w%%._-]*):([%w%%._-]*):(/[%w%%/._-]+)$")
  if not digest or #digest ~= 64 then refuse("--fpga-fw: the image file was not examined") end
  local offers = {}
  for _, line in ipairs(snapshot("shell")) do
    local interfaces = line[4] == "-" and {} or split(line[4], ",")
    local fits = line[1] == platform
    if interface ~= "" and #interfaces > 0 then fits = contains(interfaces, interface) end
    if fits and line[5] == zone.name then
      table.insert(offers, { shell = line[1], board = line[2], most = tonumber(line[3]) })
    end
  end
  if #offers == 0 then
    refuse("no card of this zone has a shell for the file's platform, %s", quoted(platform))
  end
  local chosen = choose_offer(offers, wanted, "this file")
  return chosen.board, string.format(";file=%s;image=%s;shells=%s", path, digest,
    alike(offers, chosen, wanted, "shell"))
end

local function pin_firmware(snapshot, job_desc, zone, wanted, asked)
  local named = asked.firmware and find_firmware(snapshot, job_desc, asked.firmware)
  local modules = asked.modules and check_modules(snapshot, job_desc, asked.modules)
  local firmwares = modules and firmwares_with(snapshot, job_desc, named, modules) or { named }
  local offers = firmware_offers(snapshot, job_desc, zone, firmwares)
  local chosen = choose_offer(offers, wanted, table.concat(firmwares, " or "))
  local nodes = given(job_desc.min_nodes) or 1
  local needs_shell = chosen.nodes < nodes and offers[#offers].nodes == 0
  for _, line in ipairs(snapshot("lost")) do
    if line[1] .. "@" .. line[2] == chosen.firmware then needs_shell = needs_shell or "image" end
  end
  local follows = (asked.firmware or ""):find("@") and "" or ";follows=current"
  if modules then
    return chosen.board, string.format(";modules=%s;from=%s%s", table.concat(modules, ","),
      alike(offers, chosen, wanted, "firmware"), follows), needs_shell
  end
  local digests = {}
  for _, offer in ipairs(offers) do
    for _, digest in ipairs(offer.board == chosen.board and offer.digests or {}) do
      if not contains(digests, digest) then digests[#digests + 1] = digest end
    end
  end
  return chosen.board, ";fw=" .. named .. ";image=" .. table.concat(digests, ";image=") .. follows,
    needs_shell
end

-- Returns the board, the cards' part of the pin, and whether it must wait for a shell change or
-- for an "image".
function cards.pin(snapshot, job_desc, wanted, asked)
  local zone = find_zone(snapshot, asked.zone)
  local board, rest, needs_shell
  if asked.firmware and asked.firmware:find("/") then
    if asked.modules then refuse("--fpga-module does not go with your own image file") end
    board, rest = pin_own_image(snapshot, zone, wanted, asked.own_image)
  elseif asked.firmware or asked.modules then
    board, rest, needs_shell = pin_firmware(snapshot, job_desc, zone, wanted, asked)
  else
    board, rest = pin_bare(snapshot, zone, wanted)
  end
  if contains(zone.traits, "fenced") then rest = rest .. ";zone=" .. zone.name end
  return board, string.format(";cards=%d;board=%s%s", wanted.count, board, rest), needs_shell
end

-- What a node must have for a pinned request, and what it had better have.
function cards.features(pinned)
  local terms, preferred = {}, nil
  local firmwares = split(pinned("fw") or pinned("from"), ",")
  if #firmwares > 0 then
    terms[1] = placement.any_of("davit_can_", firmwares)
    preferred = placement.any_of("davit_fw_", firmwares)
  elseif pinned("shells") then
    terms[1] = placement.any_of("davit_shell_", split(pinned("shells"), ","))
  end
  if pinned("zone") then terms[#terms + 1] = "davit_zone_" .. pinned("zone") end
  return terms, preferred
end

return cards
