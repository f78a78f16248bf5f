-- Words, and refusals made of them.

local text = {}

local ESLURM_INVALID_GRES = 2072
local MOST_CHOICES_SHOWN = 20

function text.refuse(format, ...)
  error({ message = string.format(format, ...) }, 0)
end

function text.refuse_gres(format, ...)
  error({ message = string.format(format, ...), code = ESLURM_INVALID_GRES }, 0)
end

function text.split(words, separators)
  local pieces = {}
  for piece in (words or ""):gmatch("[^" .. separators .. "]+") do
    pieces[#pieces + 1] = piece
  end
  return pieces
end

function text.quoted(word)
  return '"' .. word:sub(1, 130):gsub("[^\32-\126]", "?") .. '"'
end

function text.listed(choices)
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

function text.did_you_mean(given, choices)
  local hint, least = ".", math.max(2, math.floor(#given / 4)) + 1
  for _, choice in ipairs(choices) do
    local distance = edit_distance(given:sub(1, 128), choice)
    if distance < least then hint, least = '; did you mean "' .. choice .. '"?', distance end
  end
  return hint
end

return text
