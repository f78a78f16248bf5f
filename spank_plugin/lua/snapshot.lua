-- Reads what davitd says can be asked for. The format is in docs/formats.md.

local text = (...)("text")

local NONE = {}

local function parse(content)
  local by_kind, indexes = {}, {}
  for line in content:gmatch("[^\r\n]+") do
    local words = text.split(line, " ")
    local kind = table.remove(words, 1) or ""
    by_kind[kind] = by_kind[kind] or {}
    table.insert(by_kind[kind], words)
  end

  local function index(kind, position)
    local lines = {}
    for _, line in ipairs(by_kind[kind] or NONE) do
      local word = position == "@" and table.concat(line, "@", 1, 2) or line[position] or ""
      lines[word] = lines[word] or {}
      table.insert(lines[word], line)
    end
    return lines
  end

  return function(kind, word, position)
    if not word then return by_kind[kind] or NONE end
    local name = kind .. " " .. (position or 1)
    indexes[name] = indexes[name] or index(kind, position or 1)
    return indexes[name][word] or NONE
  end
end

local last = {}

-- Gives a function that lists the lines of a kind, each as its other words: all of them, or those
-- with a given word first, or at a given position. The position "@" is NAME@VERSION, from the first
-- two words. The tables last until the snapshot changes.
return function(path)
  local file, cause = io.open(path)
  if not file then text.refuse("the catalog cannot be read (%s); tell an administrator", cause) end
  local format, second = file:read("*l", "*l")
  local digest = (second or ""):match("^digest (%x+)")
  local is_known = digest and digest == last.digest
  local rest = not is_known and file:read("*a")
  file:close()
  if (format or ""):gsub("\r$", "") ~= "davit-snapshot 1" then
    text.refuse("%s is not in a format that this davit.lua knows; tell an administrator", path)
  end
  if not is_known then
    last = { digest = digest, lines = parse((second or "") .. "\n" .. (rest or "")) }
  end
  return last.lines
end
