-- A number of a job's description, or nil where Slurm marks it as not given.

local NO_VAL, NO_VAL16 = 0xfffffffe, 0xfffe

return function(number)
  if number ~= NO_VAL and number ~= NO_VAL16 then return number end
end
