-- usage: lua5.4 plain.lua MAP FILTER REDUCE <FLIGHTS
-- Runs the three scripts of flights-lua.yaml in a plain interpreter, and prints each carrier's count.
-- It has less to do than Tidelock: it reads no times, keeps no windows and sorts nothing.
local map = assert(load("return function(row) " .. arg[1] .. "\nend"))()
local filter = assert(load("return function(row) " .. arg[2] .. "\nend"))()
local reduce = assert(load("return function(acc, row) " .. arg[3] .. "\nend"))()

local groups = {}
io.read() -- the header
for line in io.lines() do
  local row = map({ line = line })
  if filter(row) then
    groups[row.carrier] = reduce(groups[row.carrier], row)
  end
end

print("carrier,flights")
for carrier, acc in pairs(groups) do
  print(carrier .. "," .. acc.flights)
end
