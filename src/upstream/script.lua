-- The server's side of each request, which is therefore atomic. docs/upstream.md has the layout.
--
-- Every change is an event with the next number. An entry holds the number from before its value
-- was computed, and is void if the floor or the cutoff of one of its tags is higher. All of those
-- are in one hash, so a server that evicts it loses the entries too.
local state, log, entry, claim = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local position, server, unsent, operation = tonumber(ARGV[1]), ARGV[2], ARGV[3], ARGV[4]
local call = redis.call

-- These are also in server.h and events.h.
local DONE, ABSENT, PRESENT, CLAIMED, TAKEN, UNSUBSCRIBED, FULL, NOT_A_COUNTER =
    0, 1, 2, 3, 4, 5, 6, 7
local EVENT_BYTES, LOG_EVENTS, FOREVER = 56, 16384, 2 ^ 46 - 1
local LONGEST_MS, GRACE_MS = 30 * 86400000, 10000

local time = call('TIME')
local now = time[1] * 1000000 + time[2]
local known = call('HMGET', state, 'last', 'floor', 'voided', 'server')
local last, floor, voided = tonumber(known[1]), tonumber(known[2]), tonumber(known[3])

-- Numbers start from the clock, so they are not used again after a flush.
local function reset()
    call('DEL', state, log)
    last = math.max(now, (last or 0) + 1)
    floor, voided = last, last
    call('HSET', state, 'last', last, 'floor', last, 'voided', last, 'server', server)
end

-- A hash shares each of its two cells with others, and the lower one counts.
local function cutoff(kind, hash)
    local cells = call('HMGET', state, kind .. hash:sub(1, 2), kind .. hash:sub(3, 4))
    return math.min(tonumber(cells[1]) or 0, tonumber(cells[2]) or 0)
end

local function is_void(since, tags)
    for at = 1, since < voided and #tags or 0, 8 do
        if cutoff('t', tags:sub(at, at + 3)) > since then return true end
    end
    return since < floor
end

-- A full server lets a script go on writing once it has deleted, so removals always get through.
local function announce(event, keeps_entry)
    local kind, hash = event:sub(1, 1), event:sub(17, 48)
    if kind == 'a' then return reset() end
    last = last + 1
    if kind == 'k' then
        local name = hash:gsub('.', function(byte) return ('%02x'):format(byte:byte()) end)
        call('DEL', 'sekali:claim:' .. name)
        if not keeps_entry then call('DEL', 'sekali:entry:' .. name) end
    else
        call('HDEL', state, 'voided')
        kind, voided = 't', last
    end
    call('HSET', state, 'last', last, 'voided', voided,
         kind .. hash:sub(1, 2), last, kind .. hash:sub(3, 4), last)
    if call('RPUSH', log, event) > LOG_EVENTS then call('LPOP', log) end
end

-- The tags of a lookup count as the entry's own do.
local function find(tags)
    local row = redis.pcall('HMGET', entry, 'since', 'stamp', 'made', 'ttl', 'stale', 'tags',
                            'record', 'count')
    if row.err then call('DEL', entry) end
    for at = 1, 5 do
        row[at] = tonumber(row[at])
        if not row[at] then return nil end
    end
    if not row[6] or is_void(row[1], row[6] .. tags) then return nil end
    return {stamp = row[2], age = math.abs(now - row[3]) / 1000, ttl = row[4], stale = row[5],
            tags = row[6], record = row[7] or '', count = row[8] or ''}
end

local function find_fresh()
    local found = find('')
    return found and found.age < found.ttl and found
end

-- The grace is for those who wait for a result with a short TTL.
local function expire(ttl, stale, is_pinned)
    if is_pinned and tonumber(ttl) == FOREVER then return call('PERSIST', entry) end
    call('PEXPIRE', entry, math.min(ttl + stale + GRACE_MS, is_pinned and FOREVER or LONGEST_MS))
end

-- Every operation that writes a value has it in these arguments.
local function write(since, is_pinned)
    local ttl, stale, tags, record, count = unpack(ARGV, 6, 10)
    local written = redis.pcall('HSET', entry, 'since', since, 'stamp', now, 'made', now,
                                'ttl', ttl, 'stale', stale, 'tags', tags, 'record', record,
                                'count', count)
    if type(written) == 'table' then return FULL end
    expire(ttl, stale, is_pinned)
    return DONE
end

local function is_subscribed(channel)
    return call('PUBSUB', 'NUMSUB', channel)[2] > 0
end

local function release(owner, is_declined)
    if call('GET', claim) ~= owner then return false end
    call('DEL', claim)
    if is_declined then call('SET', claim, 'declined', 'PX', GRACE_MS) end
    return true
end

local function take(owner, waits_since)
    local other = call('GET', claim)
    if other == 'declined' and waits_since > 0 then return DONE end
    if other and other ~= owner and is_subscribed(other) then return TAKEN, now end
    if not is_subscribed(owner) then return UNSUBSCRIBED end
    return redis.pcall('SET', claim, owner, 'PX', LONGEST_MS).err and FULL or CLAIMED
end

local function perform()
    local event = ARGV[5]
    if operation == 'read' then
        local ttl, stale, refused = tonumber(ARGV[5]), tonumber(ARGV[6]), tonumber(ARGV[7])
        local waits_since, tags, owner = tonumber(ARGV[8]), ARGV[9], ARGV[10]
        local found = ttl >= 0 and find(tags)
        if found and found.stamp ~= refused and (found.age < math.min(found.ttl, ttl) + stale or
                                                 waits_since > 0 and found.stamp > waits_since) then
            return PRESENT, found.stamp, found.age, found.ttl, found.stale, found.tags,
                   found.record, found.count
        end
        if owner then return take(owner, waits_since) end
        return ABSENT
    elseif operation == 'release' then
        release(ARGV[5], ARGV[6] == '1')
    elseif operation == 'commit' then
        local since, owner, is_forced = tonumber(ARGV[11]), ARGV[12], ARGV[13] == '1'
        local is_current = call('GET', claim) == owner or cutoff('k', event:sub(17, 20)) <= since
        local status = is_current and not is_void(since, ARGV[8]) and write(since) or ABSENT
        release(owner, status == FULL)
        if is_forced then announce(event, status == DONE) end
        return status
    elseif operation == 'put' then
        local status = write(last + 1)
        announce(event, status == DONE)
        return status
    elseif operation == 'add' then
        if find_fresh() then return PRESENT end
        if write(last + 1, true) == FULL then return FULL end
        announce(event, true)
    elseif operation == 'increment' then
        if find_fresh() then
            local sum = redis.pcall('HINCRBY', entry, 'count', ARGV[10])
            if type(sum) == 'table' then return sum.err:find('OOM') and FULL or NOT_A_COUNTER end
            call('HSET', entry, 'record', '', 'stamp', now)
        elseif ARGV[11] == '1' then
            return ABSENT
        elseif write(last + 1, true) == FULL then
            return FULL
        end
        announce(event, true)
        return DONE, call('HGET', entry, 'count')
    elseif operation == 'touch' then
        local found = find_fresh()
        if found and found.record:sub(33, 33) == 'L' then return ABSENT end
        if found then
            expire(ARGV[6], ARGV[7], true)
            call('HSET', entry, 'made', now, 'ttl', ARGV[6], 'stale', ARGV[7])
        end
        announce(event, true)
        return found and PRESENT or ABSENT
    elseif operation == 'remove' then
        local found = event:sub(1, 1) == 'k' and find_fresh()
        if ARGV[6] and not (found and found.stamp == tonumber(ARGV[6])) then return ABSENT end
        announce(event)
        return found and PRESENT or ABSENT
    end
    return DONE
end

-- A server that has restarted may have loaded entries that were removed after its last snapshot.
if not (last and floor and voided) or server ~= '' and server ~= known[4] then reset() end
for at = 1, #unsent, EVENT_BYTES do
    announce(unsent:sub(at, at + EVENT_BYTES - 1))
end

-- The reply: the last number, the events that the host lacks or else 0, and the operation's results.
local reply = {0, '', perform()}
reply[1] = last
if position ~= last then
    local is_near = position >= floor and position < last and last - position <= call('LLEN', log)
    reply[2] = is_near and table.concat(call('LRANGE', log, position - last, -1)) or 0
end
return reply
