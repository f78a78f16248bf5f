-- The cards among a job's generic resources.

local text = (...)("text")
local split, quoted, refuse_gres = text.split, text.quoted, text.refuse_gres

local gres = {}

-- Returns the cards that a TRES string asks for, if any, and its other entries.
function gres.take_cards(tres)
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

function gres.refuse_other_card_requests(job_desc)
  for _, field in ipairs({ "tres_per_job", "tres_per_socket", "tres_per_task" }) do
    if gres.take_cards(job_desc[field]) then
      refuse_gres("cards are counted for each node; ask for them with --gres=fpga:COUNT, %s",
        "or with --fpgas-per-task=COUNT")
    end
  end
end

function gres.set_cards(job_desc, others, board, count)
  -- Slurm 23.11 changed the prefix. It tells scripts no version, but that error is as old.
  local prefix = slurm.ESLURM_INVALID_EXTRA and "gres/" or "gres:"
  others[#others + 1] = string.format("%sfpga:%s:%d", prefix, board, count)
  job_desc.tres_per_node = table.concat(others, ",")
end

return gres
