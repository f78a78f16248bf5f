-- Davit's part of job submission. A site's job_submit.lua calls it last:
--
--   local davit = dofile("/usr/share/davit/davit.lua")
--   function slurm_job_submit(job_desc, part_list, submit_uid)
--     return davit.submit(job_desc)
--   end
--   function slurm_job_modify(job_desc, job_rec, part_list, modify_uid)
--     return davit.modify(job_desc, job_rec)
--   end
--
-- A job that wants neither a card nor a service level passes without the snapshot being read.

local davit = {
  -- Where davitd writes what can be asked for: `snapshot` in manager.toml.
  snapshot = "/var/lib/davit/snapshot",
  -- Whether jobs prefer nodes with a card that holds their firmware. Turn it off with
  -- SchedulerType=sched/builtin, which never gives up a preference.
  prefer_loaded = true,
}

local ESLURM_INVALID_GRES = 2072
local NO_VAL = 0xfffffffe
local MOST_CHOICES_SHOWN = 20

local function refuse(format, ...)
  error({ message = string.format(format, ...) }, 0)
end

local function refuse_gres(format, ...)
  error({ message = string.format(format, ...), code = ESLURM_INVALID_GRES }, 0)
end

local function split(text, separators)
  local pieces = {}
  for piece in (text or ""):gmatch("[^" .. separators .. "]+") do
    pieces[#pieces + 1] = piece
  end
  return pieces
end

local function quoted(text)
  return '"' .. text:sub(1, 130):gsub("[^\32-\126]", "?") .. '"'
end

local function listed(choices)
  if #choices == 0 then return "none" end
  local shown = math.min(#choices, MOST_CHOICES_SHOWN)
  return table.concat(choices, ", ", 1, shown) .. (shown < #choices and ", ..." or "")
end

local function edit_distance(from, to)
  local row = {}
  for j = 0, #to do row[j] = j end
  for i = 1, #from do
    local diagonal = row[0]
    row[0] = i
    for j = 1, #to do
      local replaced = diagonal + (from:byte(i) == to:byte(j) and 0 or 1)
      diagonal = row[j]
      row[j] = math.min(replaced, row[j] + 1, row[j - 1] + 1)
    end
  end
  return row[#to]
end

local function did_you_mean(given, choices)
  local hint, least = ".", 3
  for _, choice in ipairs(choices) do
    local distance = edit_distance(given:sub(1, 70), choice)
    if distance < least then hint, least = '; did you mean "' .. choice .. '"?', distance end
  end
  return hint
end

-- The snapshot ------------------------------------------------------------------------------------

local function read_snapshot()
  local file, cause = io.open(davit.snapshot)
  if not file then refuse("the catalog cannot be read (%s); tell an administrator", cause) end
  local lines = split(file:read("*a"), "\r\n")
  file:close()
  if lines[1] ~= "davit-snapshot 1" then
    refuse("%s is not in a format that this davit.lua knows; tell an administrator", davit.snapshot)
  end

  local snapshot = { boards = {}, names = {}, firmware = {}, classes = {} }
  for _, line in ipairs(lines) do
    local word = split(line, " ")
    if word[1] == "board" then
      table.insert(snapshot.boards, { board = word[2], most = tonumber(word[3]) })
    elseif word[1] == "firmware" then
      local firmware = snapshot.firmware[word[2]]
      if not firmware then
        firmware = { versions = {}, offers = {} }
        snapshot.firmware[word[2]] = firmware
        table.insert(snapshot.names, word[2])
      end
      table.insert(firmware.versions, word[3])
      firmware.offers[word[3]] = {}
      if word[4] == "current" then firmware.current = word[3] end
    elseif word[1] == "offer" then
      table.insert(snapshot.firmware[word[2]].offers[word[3]],
        { board = word[4], most = tonumber(word[5]), digests = split(word[6], ",") })
    elseif word[1] == "class" then
      table.insert(snapshot.classes, { name = word[2], level = tonumber(word[3]) })
    end
  end
  return snapshot
end

-- Returns NAME@VERSION, and the boards that can run it.
local function find_firmware(snapshot, text)
  local name, version = text:match("^([^@]*)@(.*)$")
  name = name or text
  local firmware = snapshot.firmware[name]
  if not firmware then
    refuse("unknown firmware %s%s Choose from: %s. See: davit fw list",
      quoted(name), did_you_mean(name, snapshot.names), listed(snapshot.names))
  end
  version = version or firmware.current
  local offers = firmware.offers[version]
  if not offers then
    refuse("firmware %s has no version %s. Choose from: %s",
      quoted(name), quoted(version), listed(firmware.versions))
  end
  if #offers == 0 then
    refuse("no card has the shell that %s@%s was built for. See: davit fw show %s",
      name, version, name)
  end
  return name .. "@" .. version, offers
end

local function find_class(snapshot, text)
  local level = text:match("^%d+$") and tonumber(text)
  local choices = {}
  for _, class in ipairs(snapshot.classes) do
    if class.name == text or class.level == level then return class end
    choices[#choices + 1] = string.format("%d (%s)", class.level, class.name)
  end
  refuse("--ib-sl: %s is not a service level or class here. Choose from: %s",
    quoted(text), listed(choices))
end

-- The first offer, and so the most plentiful board, that has enough cards on one node.
local function choose_offer(offers, wanted, firmware)
  local choices = {}
  for _, offer in ipairs(offers) do
    if (not wanted.board or wanted.board == offer.board) and wanted.count <= offer.most then
      return offer
    end
    choices[#choices + 1] = string.format("up to %d of %s", offer.most, offer.board)
  end
  refuse_gres("no node has %d%s card%s%s. One node can give: %s", wanted.count,
    wanted.board and " " .. quoted(wanted.board) or "", wanted.count == 1 and "" or "s",
    firmware and " for " .. firmware or "", listed(choices))
end

-- The job's fields --------------------------------------------------------------------------------

local function option(job_desc, name)
  local prefix = "_SLURM_SPANK_OPTION_davit_" .. name .. "="
  for _, entry in pairs(job_desc.spank_job_env or {}) do
    if entry:sub(1, #prefix) == prefix then return entry:sub(#prefix + 1) end
  end
end

-- Returns the cards that a TRES string asks for, if any, and its other entries.
local function take_cards(tres)
  local wanted, others = nil, {}
  for _, entry in ipairs(split(tres, ",")) do
    local field = split(entry:gsub("^gres[:/]", ""), ":=")
    if (field[1] or ""):lower() ~= "fpga" then
      if field[1] ~= "none" then others[#others + 1] = entry end
    else
      if wanted then refuse_gres("ask for cards once, as in --gres=fpga:2") end
      local count = field[#field]:match("^%d+$") and table.remove(field) or "1"
      if #field > 2 or #count > 4 or (field[2] or ""):match("^[^%a]") then
        refuse_gres("%s is not a request for cards; write --gres=fpga[:BOARD][:COUNT]",
          quoted(entry))
      end
      wanted = { board = field[2], count = tonumber(count) }
    end
  end
  return wanted, others
end

local function refuse_other_card_requests(job_desc)
  for _, field in ipairs({ "tres_per_job", "tres_per_socket", "tres_per_task" }) do
    if take_cards(job_desc[field]) then
      refuse_gres("cards are counted for each node; ask for them with --gres=fpga:COUNT")
    end
  end
end

local function set_cards(job_desc, others, board, count)
  others[#others + 1] = string.format("gres:fpga:%s:%d", board, count)
  job_desc.tres_per_node = table.concat(others, ",")
end

-- Slurm reads a constraint from left to right, so a term at the end binds all that is before it.
local function and_also(expression, term)
  if not expression or expression == "" then return term end
  if ("&" .. expression):sub(-#term - 1) == "&" .. term then return expression end
  return expression .. "&" .. term
end

local function as_one_term(expression)
  return expression:find("|") and "(" .. expression .. ")" or expression
end

-- Slurm mishandles a preference that it cannot meet for these: an array or a heterogeneous job may
-- never start, and one with named nodes or a reservation waits for backfill.
local function can_prefer(job_desc, job_rec)
  if job_rec then
    return job_rec.array_job_id == 0 and job_rec.het_job_id == 0 and not job_rec.resv_name
  end
  return not (job_desc.array_inx or job_desc.req_nodes or job_desc.reservation
    or (job_desc.het_job_offset or NO_VAL) < NO_VAL)
end

-- Slurm tries `prefer` in place of the constraint, so it has to repeat it. There is only one
-- preference, and the user's own goes before the one for a card that needs no load.
local function set_placement(job_desc, job_rec, firmware)
  local constraint = job_desc.features or (job_rec and job_rec.features)
  local preference = job_desc.prefer
  if ((constraint or "") .. (preference or "")):find("*", 1, true) then
    refuse("a node count (*) in --constraint or --prefer cannot be combined with --fpga-fw")
  end
  local can_run = "davit_can_" .. firmware
  local required = and_also(constraint, can_run)
  job_desc.features = required
  if not preference or preference == "" then
    if davit.prefer_loaded and can_prefer(job_desc, job_rec) then
      job_desc.prefer = and_also(required, "davit_fw_" .. firmware)
    end
  elseif not preference:find("[%(%[]") then
    job_desc.prefer = and_also(required, as_one_term(preference))
  elseif not required:find("[%(%[]") then
    job_desc.prefer = and_also(preference, as_one_term(required))
  else
    -- Parentheses do not nest. This is what Slurm does with the two by itself.
    job_desc.prefer = and_also(preference, can_run)
  end
end

-- Returns the pin in an AdminComment, if any, and the comment without it.
local function take_pin(comment)
  local pin
  local rest = (" " .. (comment or "")):gsub("%s(davit:%d%S*)", function(found)
    pin = found
    return ""
  end)
  return pin, (rest:gsub("^ ", ""))
end

local function with_pin(comment, pin)
  return comment == "" and pin or comment .. " " .. pin
end

-- The hooks ---------------------------------------------------------------------------------------

local function pin_cards(job_desc, snapshot, firmware_text, wanted, others)
  local firmware, offers = nil, snapshot.boards
  if firmware_text then firmware, offers = find_firmware(snapshot, firmware_text) end
  if wanted.count == 0 then refuse_gres("--fpga-fw needs at least one card") end
  local offer = choose_offer(offers, wanted, firmware)
  set_cards(job_desc, others, offer.board, wanted.count)
  local pin = string.format(";cards=%d;board=%s", wanted.count, offer.board)
  if not firmware then return pin end
  set_placement(job_desc, nil, firmware)
  return pin .. ";fw=" .. firmware .. ";image=" .. table.concat(offer.digests, ";image=")
end

local function submit(job_desc)
  local forged, comment = take_pin(job_desc.admin_comment)
  if forged then job_desc.admin_comment = comment end
  refuse_other_card_requests(job_desc)
  local firmware, level = option(job_desc, "fpga_fw"), option(job_desc, "ib_sl")
  local wanted, others = take_cards(job_desc.tres_per_node)
  local needs_cards = firmware or (wanted and wanted.count > 0)
  if not needs_cards and not level then return end

  local snapshot = read_snapshot()
  local pin = "davit:1"
  if level then
    local class = find_class(snapshot, level)
    pin = pin .. string.format(";sl=%d;class=%s", class.level, class.name)
  end
  if needs_cards then
    pin = pin .. pin_cards(job_desc, snapshot, firmware, wanted or { count = 1 }, others)
  end
  job_desc.admin_comment = with_pin(comment, pin)
end

-- Carries the pinned request over into whatever fields an edit replaces.
local function modify(job_desc, job_rec)
  local pin = take_pin(job_rec.admin_comment)
  local function pinned(key) return (pin or ""):match(";" .. key .. "=([^;]*)") end
  local comment = job_desc.admin_comment
  if pin and comment and not comment:match("^%+=") and not take_pin(comment) then
    job_desc.admin_comment = with_pin(comment, pin)
  end

  refuse_other_card_requests(job_desc)
  if job_desc.tres_per_node then
    local wanted, others = take_cards(job_desc.tres_per_node)
    local count, board = tonumber(pinned("cards") or 0), pinned("board")
    if wanted and (wanted.count ~= count or (wanted.board or board) ~= board) then
      refuse_gres("a job's cards cannot be changed; submit it again")
    end
    if count > 0 then set_cards(job_desc, others, board, count) end
  end

  if pinned("fw") and (job_desc.features or job_desc.prefer) then
    set_placement(job_desc, job_rec, pinned("fw"))
  end
end

-- Slurm would accept the job after an error in a script, so every error becomes a refusal.
local function guarded(hook, tell)
  return function(...)
    local passed, problem = pcall(hook, ...)
    if passed then return slurm.SUCCESS end
    if type(problem) ~= "table" then
      problem = { message = "internal error: " .. tostring(problem) }
    end
    slurm[tell]("davit: %s", problem.message)
    return problem.code or slurm.ERROR
  end
end

davit.submit = guarded(submit, "log_user")
-- Slurm cannot show the user a message about an edit.
davit.modify = guarded(modify, "log_info")

return davit
