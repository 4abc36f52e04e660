-- Posts one body over and over, and checks every answer.
-- Arguments, after "--": the body, then each piece of text that a right answer contains.

local threads = {}
local expected = {}

-- Global, because done() runs in another Lua state and can read only globals.
right_answers, wrong_answers, first_wrong_answer = 0, 0, ""

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  wrk.method = "POST"
  wrk.body = args[1]
  expected = { unpack(args, 2) }
end

local function is_right(status, body)
  for _, text in ipairs(expected) do
    if not body:find(text, 1, true) then return false end
  end
  return status == 200
end

function response(status, _, body)
  body = body or ""
  if is_right(status, body) then
    right_answers = right_answers + 1
  else
    if wrong_answers == 0 then first_wrong_answer = "HTTP " .. status .. " " .. body:sub(1, 1000) end
    wrong_answers = wrong_answers + 1
  end
end

function done(summary, latency)
  local right, wrong = 0, 0
  for _, thread in ipairs(threads) do
    right = right + thread:get("right_answers")
    wrong = wrong + thread:get("wrong_answers")
    io.stderr:write(thread:get("first_wrong_answer"))
  end
  local errors = summary.errors
  print(string.format(
    '{"right": %d, "wrong": %d, "socket_errors": %d, "duration_us": %.0f, "p99_us": %.0f}',
    right, wrong, errors.connect + errors.read + errors.write + errors.timeout,
    summary.duration, latency:percentile(99)
  ))
end
