-- Davit's part of job submission. A site's job_submit.lua calls it last, with this line
-- after its own functions:
--
--   dofile("/usr/share/davit/davit.lua").chain()
--
-- or from within them:
--
--   local davit = dofile("/usr/share/davit/davit.lua")
--   function slurm_job_submit(job_desc, part_list, submit_uid)
--     return davit.submit(job_desc, part_list)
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

-- The other files are in lua/ beside this one. Each gets this function as its argument.
local folder, loaded = debug.getinfo(1, "S").source:match("^@(.-)[^/]*$"), {}
local function import(name)
  loaded[name] = loaded[name] or assert(loadfile(folder .. "lua/" .. name .. ".lua"))(import)
  return loaded[name]
end

local cards, classes, gres = import("cards"), import("classes"), import("gres")
local placement, read_snapshot, text = import("placement"), import("snapshot"), import("text")
local given, options = import("given"), import("options")
local layouts_for, nodes_for, reconfigure = import("layout"), import("nodes"), import("reconfigure")

-- In the comment of a job that is held only so that Slurm accepts it.
local HOLD_MARKS = { shell = "davit: needs a shell change", image = "davit: waits for its image",
  cards = "davit: waits for its cards", features = "davit: waits for the nodes' features" }
-- A word apart from the pin, since only davitd reads it and older agents refuse a key that is new.
local FOLLOWS_CURRENT = "davit:follows-current"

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

local function fields_of(pin)
  return function(key) return (pin or ""):match(";" .. key .. "=([^;]*)") end
end

local function terms_of(pin, class_feature)
  local terms, preferred = cards.features(fields_of(pin), pin)
  terms[#terms + 1] = class_feature
  return terms, preferred
end

local function place(job_desc, job_rec, pin, class_feature)
  local terms, preferred = terms_of(pin, class_feature)
  placement.set(job_desc, job_rec, terms, davit.prefer_loaded and preferred)
end

-- Slurm refuses a job that no node can serve yet, unless it is held. davitd lets it go again.
local function hold(job_desc, awaited)
  if job_desc.priority == 0 then return end
  job_desc.priority = 0
  local own, mark = job_desc.comment or "", HOLD_MARKS[awaited]
  job_desc.comment = own == "" and mark or own .. " (" .. mark .. ")"
end

-- Returns the cards' part of the pin.
local function ask_for_cards(job_desc, part_list, snapshot, asked)
  local stated, others = gres.take_cards(job_desc.tres_per_node)
  stated = stated or {}
  local function pin_layout(layout)
    local board, fields, awaited = cards.pin(snapshot, job_desc, { board = stated.board,
      count = layout.count, nodes = nodes_for(snapshot, job_desc, part_list, layout.nodes) }, asked)
    gres.set_cards(job_desc, others, board, layout.count)
    if layout.tasks then job_desc.ntasks_per_node = layout.tasks end
    if layout.nodes then job_desc.min_nodes = layout.nodes end
    return fields, awaited
  end
  local fields, awaited =
    text.first_that_serves(layouts_for(snapshot, job_desc, asked, stated.count), pin_layout)
  if not asked.firmware and not asked.modules then
    placement.exclude(job_desc, (snapshot("unmanaged")[1] or {})[1])
  end
  if awaited then hold(job_desc, awaited) end
  return fields
end

local function submit(job_desc, part_list)
  reconfigure.watch(part_list)
  classes.begin(job_desc)
  local forged, comment = take_pin(job_desc.admin_comment)
  if forged then job_desc.admin_comment = comment end
  gres.refuse_other_card_requests(job_desc)
  local asked = options.of(job_desc)
  local wanted = gres.take_cards(job_desc.tres_per_node)
  local needs_cards = asked.firmware or asked.modules or asked.per_task
    or (wanted and wanted.count > 0)
  if (asked.zone or asked.fresh) and not needs_cards then
    text.refuse("--fpga-%s needs --fpga-fw, --fpga-module or --gres=fpga:COUNT",
      asked.zone and "zone" or "fresh")
  end
  if not needs_cards and not asked.class then return end

  local snapshot = read_snapshot(davit.snapshot)
  local class_fields, class_feature = "", nil
  if asked.class then
    class_fields, class_feature = classes.submit(job_desc, snapshot, asked.class)
  end
  local pin = "davit:1" .. class_fields
  if needs_cards then pin = pin .. ask_for_cards(job_desc, part_list, snapshot, asked) end
  local own_features = job_desc.features or ""
  place(job_desc, nil, pin, class_feature)
  -- Slurm refuses a feature that no node has even for a held job, so it gets ours at its release.
  -- Only a davitd that writes a digest knows of that.
  if reconfigure.features_may_be_lost() and #snapshot("digest") > 0
    and (job_desc.features or "") ~= own_features then
    job_desc.features = own_features
    hold(job_desc, "features")
  end
  if (pin:find(";fw=") or pin:find(";from=") or pin:find(";share="))
    and not (asked.firmware or ""):find("@") and not comment:find(FOLLOWS_CURRENT, 1, true) then
    pin = pin .. " " .. FOLLOWS_CURRENT
  end
  job_desc.admin_comment = with_pin(comment, pin)
end

-- Carries the pinned request over into whatever fields an edit replaces.
local function modify(job_desc, job_rec)
  classes.drop_licenses(job_desc)
  local pin = take_pin(job_rec.admin_comment)
  local pinned = fields_of(pin)
  local comment = job_desc.admin_comment
  if pin and comment and not comment:match("^%+=") and not take_pin(comment) then
    job_desc.admin_comment = with_pin(comment, pin)
  end
  -- After anybody's hold or release, a hold is no longer Davit's to lift.
  if pin and given(job_desc.priority) and not job_desc.comment then
    for _, mark in pairs(HOLD_MARKS) do
      local rest, found = (job_rec.comment or ""):gsub(mark, "davit: submitted")
      if found > 0 then job_desc.comment = rest end
    end
  end

  gres.refuse_other_card_requests(job_desc)
  if job_desc.tres_per_node then
    local wanted, others = gres.take_cards(job_desc.tres_per_node)
    local count, board = tonumber(pinned("cards") or 0), pinned("board")
    if wanted and (wanted.count ~= count or (wanted.board or board) ~= board) then
      text.refuse_gres("a job's cards cannot be changed; submit it again")
    end
    if count > 0 then gres.set_cards(job_desc, others, board, count) end
  end

  local releases = pin and job_rec.priority == 0 and (given(job_desc.priority) or 0) > 0
  local class_feature = pinned("class")
    and (releases or job_desc.licenses or job_desc.features or job_desc.prefer)
    and classes.modify(job_desc, read_snapshot(davit.snapshot),
      { name = pinned("class"), level = tonumber(pinned("sl")) }) or nil
  -- davitd moves a job to another version with its pin and its features at once. Slurm would
  -- take the pin alone if the job has just started.
  local new_pin = comment and take_pin(comment)
  if new_pin and new_pin ~= pin and job_desc.features then
    if job_rec.job_state % 256 ~= 0 then text.refuse("the job is no longer pending") end
  elseif job_desc.features or (job_desc.prefer or "") ~= "" then
    place(job_desc, job_rec, pin, class_feature)
  elseif releases and placement.complete(job_desc, job_rec, (terms_of(pin, class_feature)))
    and reconfigure.features_may_be_lost() then
    -- Slurm would release the job, and only then refuse its features.
    text.refuse("Slurm has just been reconfigured; try again")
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

local function unless_a_confirmation(hook)
  return function(job_desc, part_list, ...)
    if reconfigure.take_confirmation(job_desc, part_list) then return slurm.ERROR end
    return hook(job_desc, part_list, ...)
  end
end

davit.submit = unless_a_confirmation(guarded(submit, "log_user"))
-- Slurm cannot show the user a message about an edit.
davit.modify = guarded(modify, "log_info")

-- Makes Davit's functions Slurm's. Those that the site has defined by now run first.
function davit.chain()
  local function after(site, own)
    return function(...)
      if site then
        -- Slurm accepts a job after an error in the site's function, and so it stays.
        local passed, verdict = pcall(site, ...)
        if not passed then slurm.log_error("job_submit.lua: %s", tostring(verdict)) end
        if passed and (tonumber(verdict) or slurm.SUCCESS) ~= slurm.SUCCESS then return verdict end
      end
      return own(...)
    end
  end
  slurm_job_submit = unless_a_confirmation(after(slurm_job_submit, davit.submit))
  slurm_job_modify = after(slurm_job_modify, davit.modify)
  return davit
end

return davit
