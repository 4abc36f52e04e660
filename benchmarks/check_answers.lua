-- Posts one body over and over, and checks every answer.
-- Arguments, after "--": the body; a mark in it, to be replaced by a value that no other request has; this run's
-- prefix for those values; how many results an answer holds; text that no answer may contain; then each piece of
-- text that an answer contains once per result.

local threads = {}
local before_mark, after_mark, prefix, results, forbidden, expected
local sent = 0

-- Global, because done() runs in another Lua state and can read only globals.
right_answers, wrong_answers, first_wrong_answer = 0, 0, ""

function setup(thread)
  table.insert(threads, thread)
end

local function fresh_request()
  sent = sent + 1
  return wrk.format(nil, nil, nil, before_mark .. prefix .. sent .. after_mark)
end

function init(args)
  local body, mark = args[1], args[2]
  prefix, results, forbidden, expected = args[3], tonumber(args[4]), args[5], { unpack(args, 6) }
  wrk.method, wrk.body = "POST", body
  local first, last = body:find(mark, 1, true)
  if first then
    before_mark, after_mark = body:sub(1, first - 1), body:sub(last + 1)
    request = fresh_request
  end
end

local function occurrences(body, text)
  local count, at = 0, body:find(text, 1, true)
  while at do
    count, at = count + 1, body:find(text, at + #text, true)
  end
  return count
end

local function is_right(status, body)
  for _, text in ipairs(expected) do
    if occurrences(body, text) ~= results then return false end
  end
  return status == 200 and not body:find(forbidden, 1, true)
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
