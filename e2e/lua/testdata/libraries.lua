-- The body of a map. From row.n it draws numbers and formats, and returns what the libraries make of them.
local state = row.n * 0x9e3779b97f4a7c15
local function draw(count)
  state = (state ~ state >> 29) * 0x5851f42d4c957f2d + 1
  return (state >> 33) % count
end
local function pick(list) return list[1 + draw(#list)] end
local function form(flags, letters)
  local chosen = ""
  for flag in flags:gmatch(".") do
    if draw(4) == 0 then chosen = chosen .. flag end
  end
  return "%" .. chosen .. pick { "", 1 + draw(30) } .. pick { "", ".", "." .. draw(4), "." .. draw(40) } .. pick(letters)
end

local float = pick { 0.0, -0.0, 0.5, 2.5, 1e15, 1e100, 999999.5, 0.0001, 5e-324, 1 / 0, -1 / 0, draw(9999) / 8,
  (draw(1 << 30) - (1 << 29)) / 7 * tonumber("1e" .. draw(40) - 25) }
local integer = pick { 0, 1, -1, math.mininteger, draw(1000), state }
local out = {}
for _, case in ipairs {
  { form("-+ 0", { "e", "E", "f", "g", "G" }), float }, { form("#0", { "e", "f" }), float }, { "%#g", draw(4000) / 4 },
  { form("-+ 0", { "d", "i" }), integer }, { form("-#0", { "o", "x", "X" }), integer },
  { form("-", { "s" }), "some text" }, { "%3c", 33 + draw(90) }, { "%q", integer }, { "%q", "a\0001\r" },
} do
  out[#out + 1] = case[1] .. "=" .. case[1]:format(case[2])
end

local numeral = pick { "1e3", " 0x1.8p1 ", "1e", ".", "5.", "-.5e-3", "+1", "inf", "1 2", "0x", "1e999", tostring(float), ("%.17g"):format(float) }
local char, x = string.char(draw(256)), draw(2000) / 16 + 0.25
for _, value in ipairs {
  float, integer, tonumber(numeral) or "no", tonumber(("%a"):format(x)), x // 0.75, x % -0.75, math.ceil(-x), math.sqrt(x),
  char:find("%" .. pick { "a", "c", "d", "g", "l", "p", "s", "u", "w", "x" }) or "no", char:upper():byte(), char:lower():byte(),
  tostring("a\0" .. char < "a\0m"), ("a.b"):find(pick { ".b", "b", "%." }),
} do
  out[#out + 1] = tostring(value)
end
-- Two libraries of mathematics may differ in the last bit.
for _, value in ipairs { math.sin(x), math.cos(x), math.tan(x), math.asin(1 / (1 + x)), math.acos(1 / (1 + x)), math.atan(x, 3),
  math.exp(x), math.log(x), math.log(x, 2), math.log(x, 10), x ^ 1.7 } do
  out[#out + 1] = ("%.7g"):format(value)
end
return { out = table.concat(out, "|") }
