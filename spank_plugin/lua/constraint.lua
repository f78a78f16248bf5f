-- Whether a node meets a job's --constraint.

-- Slurm reads from left to right, and treats brackets as parentheses for a single node.
local function meets(constraint, has)
  local result, operator = true, "&"
  local at = 1
  while at <= #constraint do
    local group = constraint:match("^%b()", at) or constraint:match("^%b[]", at)
    local term = group or constraint:match("^[^&|,]*", at)
    local met = group and meets(group:sub(2, -2), has) or not group and has(term)
    if operator == "|" then result = result or met else result = result and met end
    at = at + #term
    operator = constraint:sub(at, at)
    at = at + 1
  end
  return result
end

return meets
