-- Slurm's notation for sets of hosts: n[1-4,7],login.

local MOST_HOSTS, MOST_REMEMBERED = 100000, 64

-- Adds the hosts of one name, which may have several pairs of brackets. Gives the room left.
local function expand(name, hosts, room)
  local front, ranges, back = name:match("^([^%[]*)%[([%d,-]+)%](.*)$")
  if not front then
    hosts[name] = true
    return room - 1
  end
  for first, last in ranges:gmatch("(%d+)%-?(%d*)") do
    for number = tonumber(first), tonumber(last) or tonumber(first) do
      if room <= 0 or #first > 9 then return 0 end
      room = expand(front .. string.format("%0" .. #first .. "d", number) .. back, hosts, room)
    end
  end
  return room
end

local known, known_count = {}, 0

-- Gives the hosts as the keys of a table, which is not to be changed. The same few lists come with
-- every job, so they are remembered.
return function(list)
  list = list or ""
  if known[list] then return known[list] end
  if known_count == MOST_REMEMBERED then known, known_count = {}, 0 end
  local hosts, room = {}, MOST_HOSTS
  local bare = list:gsub("%[[^%[%]]*%]", function(ranges) return (ranges:gsub(",", ";")) end)
  for name in bare:gmatch("[^, ]+") do
    if select(2, name:gsub("%[", "")) < 8 then
      room = expand((name:gsub(";", ",")), hosts, room)
    end
  end
  known[list], known_count = hosts, known_count + 1
  return hosts
end
