-- Reads what davitd says can be asked for. The format is in docs/formats.md.

local text = (...)("text")

-- Gives a function that lists the lines that start with a word, each as its other words.
return function(path)
  local file, cause = io.open(path)
  if not file then text.refuse("the catalog cannot be read (%s); tell an administrator", cause) end
  local lines = text.split(file:read("*a"), "\r\n")
  file:close()
  if lines[1] ~= "davit-snapshot 1" then
    text.refuse("%s is not in a format that this davit.lua knows; tell an administrator", path)
  end

  local by_kind = {}
  for _, line in ipairs(lines) do
    local words = text.split(line, " ")
    local kind = table.remove(words, 1)
    by_kind[kind] = by_kind[kind] or {}
    table.insert(by_kind[kind], words)
  end
  return function(kind) return by_kind[kind] or {} end
end
