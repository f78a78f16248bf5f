-- A number of a job's description, or nil where Slurm marks it as not given.

local NO_VAL = 0xfffffffe

return function(number)
  if number ~= NO_VAL then return number end
end
