-- Counts recent events, as core/limits/rolling_counter.py does.
--
-- `slices` holds two numbers for each slice of time: when it expires, and its count.

local function count_recent(name)
  local counter = state[name]
  if not counter then
    return 0
  end
  while counter.slices[1] and counter.slices[1] <= now do
    table.remove(counter.slices, 1)
    counter.total = counter.total - table.remove(counter.slices, 1)
  end
  return counter.total
end

local function add_recent(name, window)
  local counter = state[name] or { slices = {}, total = 0, closes = -inf }
  local slices = counter.slices
  state[name] = counter
  if now >= counter.closes then
    count_recent(name)
    counter.closes = now + window / SLICES
    table.insert(slices, now + window)
    table.insert(slices, 0)
  end
  slices[#slices], counter.total = slices[#slices] + 1, counter.total + 1
end
