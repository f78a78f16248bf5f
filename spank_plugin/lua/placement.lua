-- A job's constraint and preference.

local text, given = (...)("text"), (...)("given")

local placement = {}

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
-- never start, one with named nodes or a reservation waits for backfill, and 24.11 holds one that
-- wants more nodes than meet it.
local function can_prefer(job_desc, job_rec)
  if given(job_desc.min_nodes) and job_desc.min_nodes > 1 then return false end
  if job_rec then
    return job_rec.array_job_id == 0 and job_rec.het_job_id == 0 and not job_rec.resv_name
  end
  return not (job_desc.array_inx or job_desc.req_nodes or job_desc.reservation
    or given(job_desc.het_job_offset))
end

-- One term that any of the features meets.
function placement.any_of(prefix, names)
  return as_one_term(prefix .. table.concat(names, "|" .. prefix))
end

-- Adds the `terms` that a node must meet, and the one that is `preferred`, if any. Slurm tries
-- `prefer` in place of the constraint, so it has to repeat it. There is only one preference, and
-- the user's own goes first.
function placement.set(job_desc, job_rec, terms, preferred)
  if #terms == 0 then return end
  local required = job_desc.features or (job_rec and job_rec.features)
  local preference = job_desc.prefer
  if ((required or "") .. (preference or "")):find("*", 1, true) then
    text.refuse("a node count (*) in --constraint or --prefer cannot be combined with %s",
      "--fpga-fw or Davit's other options")
  end
  local own = table.concat(terms, "&")
  required = and_also(required, own)
  job_desc.features = required
  if not preference or preference == "" then
    if preferred and can_prefer(job_desc, job_rec) then
      job_desc.prefer = and_also(required, preferred)
    end
  elseif not preference:find("[%(%[]") then
    job_desc.prefer = and_also(required, as_one_term(preference))
  elseif not required:find("[%(%[]") then
    job_desc.prefer = and_also(preference, as_one_term(required))
  else
    -- Parentheses do not nest. This is what Slurm does with the two by itself.
    job_desc.prefer = and_also(preference, own)
  end
end

-- For a job that was submitted without its `terms`: gives them to it, and says whether it was one.
function placement.complete(job_desc, job_rec, terms)
  local own = table.concat(terms, "&")
  if (job_rec.features or ""):find(own, 1, true) then return false end
  job_desc.features = and_also(job_rec.features, own)
  return true
end

-- A job that wants bare cards has no feature to keep it off the nodes where Davit is not on yet.
function placement.exclude(job_desc, nodes)
  if not nodes then return end
  local own = job_desc.exc_nodes or ""
  job_desc.exc_nodes = own == "" and nodes or own .. "," .. nodes
end

return placement
