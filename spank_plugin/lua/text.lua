-- Words, and refusals made of them.

local text = {}

local MOST_CHOICES_SHOWN = 20

-- Slurm ends each refusal with the text of its error code.
local function refusal(code)
  return function(format, ...) error({ message = string.format(format, ...), code = code }, 0) end
end
text.refuse = refusal(22) -- EINVAL
text.refuse_access = refusal(2002) -- ESLURM_ACCESS_DENIED
text.refuse_nodes = refusal(2014) -- ESLURM_REQUESTED_NODE_CONFIG_UNAVAILABLE
text.refuse_gres = refusal(2072) -- ESLURM_INVALID_GRES

-- What `try` gives for the first choice that it does not refuse, or else its first refusal.
function text.first_that_serves(choices, try)
  local first
  for _, choice in ipairs(choices) do
    local served, result, second, third = pcall(try, choice)
    if served then return result, second, third end
    first = first or result
  end
  error(first, 0)
end

function text.contains(list, wanted)
  for _, item in ipairs(list) do
    if item == wanted then return true end
  end
  return false
end

function text.counted(number, noun)
  return string.format("%d %s%s", number, noun, number == 1 and "" or "s")
end

function text.percent_encoded(words)
  return (words:gsub("[^%w/._-]", function(c) return string.format("%%%02X", c:byte()) end))
end

function text.percent_decoded(words)
  return (words:gsub("%%(%x%x)", function(hex) return string.char(tonumber(hex, 16)) end))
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
