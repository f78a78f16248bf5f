-- --ib-sl: which class a job means, and what follows from it.

local text = (...)("text")

local classes = {}

local function find_class(snapshot, asked)
  local level = asked:match("^%d+$") and tonumber(asked)
  local choices = {}
  for _, line in ipairs(snapshot("class")) do
    local class = { name = line[1], level = tonumber(line[2]) }
    if class.name == asked or class.level == level then return class end
    choices[#choices + 1] = string.format("%d (%s)", class.level, class.name)
  end
  text.refuse("--ib-sl: %s is not a service level or class here. Choose from: %s",
    text.quoted(asked), text.listed(choices))
end

-- Returns the class, as its name and level, and the feature that a node must have for it, if any.
function classes.submit(_, snapshot, asked)
  return find_class(snapshot, asked), nil
end

-- For an edit of a job that has the class. Returns the feature again.
function classes.modify(_, _, _, _)
  return nil
end

return classes
