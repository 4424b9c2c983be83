-- The server's side of each request, which is therefore atomic. docs/upstream.md has the layout.
-- It touches no key but those in KEYS. protocol.h declares the same numbers and structs for C.
--
-- Every change is an event with the next number. An entry holds the number from before its value
-- was computed, and is void if the cutoff of one of its tags is higher. The cutoffs are in the same
-- hash as the epoch, and an entry of another epoch is void, so eviction cannot undo a removal.
local call, pack, unpack = redis.call, struct.pack, struct.unpack
local state, log, pins, key, claim = KEYS[1], KEYS[2], KEYS[3], KEYS[4], KEYS[5]
local operation, unsent = ARGV[1], ARGV[3]
local position, ttl, stale, revision, waits_since, since, owner,
      check, claiming, is_forced, is_pinned, must_exist = unpack('<i8i8i8i8i8i8c16BBBBB', ARGV[2])

local DONE, ABSENT, PRESENT, CLAIMED, TAKEN, FULL, NOT_A_COUNTER = 0, 1, 2, 3, 4, 5, 6
local CHECK_NOTHING, CHECK_AFTER_LOADING = 0, 2
local CLAIM_NEVER, CLAIM_FOR_STORE = 0, 2
local HEAD, HEAD_BYTES = '<i8i8i8i8i8i8I4I4', 56
local BODY, BODY_START = '<i8i8I4I4', 33 -- the part of the head that a host sends

local time = call('TIME')
local now = time[1] * 1000000 + time[2]
local numbers = call('HGET', state, 'numbers')
local epoch, last, last_tag_event
if numbers then epoch, last, last_tag_event = unpack('<i8i8i8', numbers) end

-- A hash shares each of its two cells with others, and the lower one counts.
local function cutoff(kind, hash)
    local cells = call('HMGET', state, kind .. hash:sub(1, 2), kind .. hash:sub(3, 4))
    return math.min(tonumber(cells[1]) or 0, tonumber(cells[2]) or 0)
end

local function is_invalidated(since, tags)
    for at = 1, #tags, 8 do
        if cutoff('t', tags:sub(at, at + 3)) > since then return true end
    end
    return false
end

-- Gives the age in milliseconds, TTL, stale period and revision, or nothing if the entry is void.
-- The tags of a lookup count as the entry's own do.
local function judge(entry, tags)
    if type(entry) ~= 'string' or #entry < HEAD_BYTES then return end
    local its_epoch, since, revision, made, ttl, stale, tag_bytes = unpack(HEAD, entry)
    if its_epoch ~= epoch or since < last_tag_event and
        is_invalidated(since, entry:sub(HEAD_BYTES + 1, HEAD_BYTES + tag_bytes) .. tags) then
        return
    end
    return math.abs(now - made) / 1000, ttl, stale, revision
end

-- The key's entry, and whether it is among the pins. It is never in both places.
local function load()
    local entry = redis.pcall('GET', key)
    if entry then return entry, false end
    return call('HGET', pins, key), true
end

local function find_wanted()
    local entry = operation == 'read' and ttl >= 0 and load()
    local age, its_ttl, _, its_revision = judge(entry, ARGV[4])
    return age and its_revision ~= revision and
           (age < math.min(its_ttl, ttl) + stale or
            waits_since > 0 and its_revision > waits_since) and
           entry
end

-- It ends with the events that the host lacks, if the log has them all.
local function reply(answer, result)
    local is_near = position < last and position >= epoch and last - position <= call('LLEN', log)
    return {answer, last, now, result or '',
            is_near and table.concat(call('LRANGE', log, position - last, -1)) or nil}
end

-- A hit returns here, since Lua builds each function below anew at every run.
local is_ready = numbers and check == CHECK_NOTHING and unsent == ''
local wanted = is_ready and find_wanted()
if wanted then return reply(PRESENT, wanted) end

local EVENT_BYTES, LOG_EVENTS, FOREVER = 56, 16384, 2 ^ 46 - 1
local LONGEST_MS, GRACE_MS = 30 * 86400000, 10000
local LEASE_MS = 4000 -- also in leases.c
local MOST_PINS, LARGEST_PIN, PINS_SWEPT = 50000, 512, 8
local server

-- The epoch is the first event's number. It comes from the clock, so no flush repeats it.
local function reset()
    server = server or call('HGET', state, 'server') or ''
    call('UNLINK', state, log, pins)
    last = math.max(now, (last or 0) + 1)
    epoch, last_tag_event = last, last
    call('HSET', state, 'numbers', pack('<i8i8i8', epoch, last, last), 'server', server)
end

-- A server that has restarted may have loaded entries that were removed after its last snapshot.
-- Where it does not tell its run_id, the sign of a restart is that it had lost this script.
local function has_restarted()
    local info = redis.pcall('INFO', 'server')
    server = type(info) == 'string' and info:match('run_id:(%x+)') or nil
    if not server then return check == CHECK_AFTER_LOADING end
    return server ~= call('HGET', state, 'server')
end

-- A full server lets a script go on writing once it has deleted, so removals always get through.
-- `its_key` is the entry to remove, if any.
local function announce(event, its_claim, its_key)
    local kind, hash = event:sub(1, 1), event:sub(17, 20)
    if kind == 'a' then return reset() end
    last = last + 1
    if kind == 'k' then
        call('DEL', its_claim, its_key or its_claim)
        if its_key then call('HDEL', pins, its_key) end
    else
        call('HDEL', state, 'numbers')
        kind, last_tag_event = 't', last
    end
    call('HSET', state, 'numbers', pack('<i8i8i8', epoch, last, last_tag_event),
         kind .. hash:sub(1, 2), last, kind .. hash:sub(3, 4), last)
    if call('RPUSH', log, event) > LOG_EVENTS then call('LPOP', log) end
end

-- The entry and the claim of each unsent key follow the request's own in KEYS.
local function announce_unsent()
    local index = 4
    for at = 1, #unsent, EVENT_BYTES do
        local event = unsent:sub(at, at + EVENT_BYTES - 1)
        if event:sub(1, 1) == 'k' then index = index + 2 end
        announce(event, KEYS[index + 1], KEYS[index])
    end
end

-- The key's entry if it is fresh, with whether it is among the pins, and its revision.
local function find_fresh()
    local entry, was_pinned = load()
    local age, its_ttl, _, its_revision = judge(entry, '')
    if age and age < its_ttl then return entry, was_pinned, its_revision end
end

-- Fields of a hash do not expire, so each new pin removes a few that have ended.
local function sweep_pins()
    local scan = call('HSCAN', pins, call('HGET', state, 'sweep') or 0, 'COUNT', PINS_SWEPT)
    call('HSET', state, 'sweep', scan[1])
    for at = 1, #scan[2], 2 do
        local age, its_ttl, its_stale = judge(scan[2][at + 1], '')
        if not age or age >= its_ttl + its_stale then call('HDEL', pins, scan[2][at]) end
    end
end

-- Locks and counters share a hash with no TTL that is in constant use, so it is the last key that
-- a server evicts. Its size is bounded, and what does not fit gets a key of its own.
local function save(entry, is_pin, was_pinned)
    if is_pin and #entry <= LARGEST_PIN and (was_pinned or call('HLEN', pins) < MOST_PINS) then
        if type(redis.pcall('HSET', pins, key, entry)) == 'table' then return FULL end
        call('DEL', key)
        if not was_pinned then sweep_pins() end
        return DONE
    end
    if redis.pcall('SET', key, entry).err then return FULL end
    call('HDEL', pins, key)
    local _, _, _, made, its_ttl, its_stale = unpack(HEAD, entry)
    -- The grace is for those who wait for a result with a short TTL.
    local left = its_ttl + its_stale + GRACE_MS - math.floor(math.abs(now - made) / 1000)
    if operation == 'put' or operation == 'commit' then left = math.min(left, LONGEST_MS) end
    if left < FOREVER / 2 then call('PEXPIRE', key, left) end
    return DONE
end

local function write(since)
    return save(pack('<i8i8i8i8', epoch, since, now, now) .. ARGV[5], is_pinned == 1)
end

-- Gives the tags, the count, and where the record starts.
local function split(entry, start)
    local _, _, tag_bytes, count_bytes, at = unpack(BODY, entry, start)
    return entry:sub(at, at + tag_bytes - 1),
           entry:sub(at + tag_bytes, at + tag_bytes + count_bytes - 1), at + tag_bytes + count_bytes
end

local function release(is_declined)
    if call('GET', claim) ~= owner then return end
    call('DEL', claim)
    if is_declined then call('SET', claim, 'declined', 'PX', GRACE_MS) end
end

-- An owner begins with the name of its store. Whoever has that store's own marker for the key
-- knows that the store's earlier owner has ended.
local function take()
    local other = call('GET', claim)
    if other == 'declined' then
        if waits_since > 0 then return DONE end
    elseif other and not (claiming == CLAIM_FOR_STORE and other:sub(1, 8) == owner:sub(1, 8)) then
        return TAKEN
    end
    return redis.pcall('SET', claim, owner, 'PX', LEASE_MS).err and FULL or CLAIMED
end

-- Lua's numbers have too few digits, so the server adds in a spare field.
local function increment(entry, was_pinned, by)
    local tags, count = split(entry, BODY_START)
    if type(redis.pcall('HSET', state, 'sum', count)) == 'table' then return FULL end
    if type(redis.pcall('HINCRBY', state, 'sum', by)) == 'table' then return NOT_A_COUNTER end
    local sum = call('HGET', state, 'sum')
    local _, since, _, made, its_ttl, its_stale = unpack(HEAD, entry)
    entry = pack(HEAD, epoch, since, now, made, its_ttl, its_stale, #tags, #sum) .. tags .. sum
    return save(entry, was_pinned or is_pinned == 1, was_pinned), sum
end

local function perform(event)
    if operation == 'read' then
        if wanted then return PRESENT, wanted end
        return claiming == CLAIM_NEVER and ABSENT or take()
    elseif operation == 'release' or operation == 'decline' then
        release(operation == 'decline')
    elseif operation == 'commit' then
        -- A key's event deletes its claim, so a claim that still stands shows that there was none.
        local is_current = since >= epoch and since <= last and
            (call('GET', claim) == owner or cutoff('k', event:sub(17, 20)) <= since) and
            not (since < last_tag_event and is_invalidated(since, (split(ARGV[5], 1))))
        local answer = is_current and write(since) or ABSENT
        release(answer == FULL)
        if is_forced == 1 then announce(event, claim, answer ~= DONE and key) end
        return answer
    elseif operation == 'put' then
        local answer = write(last + 1)
        announce(event, claim, answer ~= DONE and key)
        return answer
    elseif operation == 'add' then
        if find_fresh() then return PRESENT end
        if write(last + 1) == FULL then return FULL end
        announce(event, claim)
    elseif operation == 'increment' then
        local entry, was_pinned = find_fresh()
        local _, sum = split(ARGV[5], 1)
        local answer = ABSENT
        if entry then
            answer, sum = increment(entry, was_pinned, sum)
        elseif must_exist == 0 then
            answer = write(last + 1)
        end
        if answer == DONE then announce(event, claim) end
        return answer, sum
    elseif operation == 'touch' then
        local entry, was_pinned = find_fresh()
        local kind_at = entry and select(3, split(entry, BODY_START)) + 32 -- after the HMAC
        if entry and entry:sub(kind_at, kind_at) == 'L' then return ABSENT end
        announce(event, claim)
        if not entry then return ABSENT end
        entry = entry:sub(1, 24) .. pack('<i8i8i8', now, ttl, stale) .. entry:sub(49)
        save(entry, was_pinned, was_pinned)
        return PRESENT
    elseif operation == 'remove' then
        local entry, _, its_revision = find_fresh()
        if revision ~= 0 and revision ~= its_revision then return ABSENT end
        announce(event, claim, key)
        return entry and PRESENT or ABSENT
    elseif operation == 'catch up' then
        call('HLEN', pins) -- counts as a use
    end
    return DONE
end

if not is_ready then
    if (check ~= CHECK_NOTHING or not numbers) and has_restarted() or not numbers then reset() end
    announce_unsent()
    wanted = find_wanted()
end
return reply(perform(ARGV[4]))
