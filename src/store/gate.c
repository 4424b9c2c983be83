#include "store/gate.h"

#include "store/session.h"
#include "system/futex.h"
#include "system/host.h"

enum {
    SLEEPERS = 1,
    /* Each look takes the gate's cache line from its holder, and each change of holder moves the
     * pages of a transaction to another processor. So a waiter looks seldom. */
    LOOKS = 8,
    PAUSES_BETWEEN_LOOKS = 160,
    PROBE_INTERVAL_MS = 4,
    LONGEST_SLEEP_MS = 30,
    STALLED_AFTER_MS = 70,
    GIVE_WAY_NS = 50000,
    INSISTING_MS = 2000,
};

static void relax(void)
{
#ifdef __x86_64__
    __builtin_ia32_pause();
#else
    atomic_signal_fence(memory_order_seq_cst);
#endif
}

static bool spin_for(struct gate *gate, uint32_t mine)
{
    for (int look = 0; look < LOOKS; look++) {
        uint32_t free_word = 0;
        if (load_relaxed(&gate->word) == 0 &&
            atomic_compare_exchange_strong(&gate->word, &free_word, mine))
            return true;
        for (int pause = 0; pause < PAUSES_BETWEEN_LOOKS; pause++)
            relax();
    }
    return false;
}

/* The bias keeps a zeroed gate from looking stalled. */
static uint32_t stall_mark(uint32_t turn)
{
    return ~turn;
}

bool gate_is_stalled(const struct store *store)
{
    const struct gate *gate = &store->control->gate;
    return gate->word != 0 && gate->stalled_turn == stall_mark(gate->turn);
}

/* Hundreds of waiters that keep probing would take the processor from the holder. */
static int64_t sleep_ns(int64_t waited_ns, int64_t left_ns)
{
    int64_t wanted_ns = PROBE_INTERVAL_MS * NS_PER_MS + waited_ns;
    wanted_ns = wanted_ns < LONGEST_SLEEP_MS * NS_PER_MS ? wanted_ns : LONGEST_SLEEP_MS * NS_PER_MS;
    return wanted_ns < left_ns ? wanted_ns : left_ns;
}

/* It only waits for a processor. In another PID namespace the answer is wrong, but bounded. */
static bool holder_is_ready(const struct gate *gate)
{
    int32_t tid = gate->holder_tid;
    return tid == 0 || host_process(tid).is_ready || gate->holder_tid != tid;
}

/* A stalled holder costs one wait. After that, only callers with more than the usual patience
 * wait for it. */
static sekali_result wait_for(const struct writer *writer, uint32_t mine, int64_t began_ns)
{
    const struct store *store = writer->store;
    struct gate *gate = &store->control->gate;
    int64_t progress_ns = began_ns;
    for (uint32_t turn = gate->turn;;) {
        uint32_t word = gate->word;
        int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
        if (gate->turn != turn)
            progress_ns = now_ns;
        turn = gate->turn;
        int64_t idle_ms = (now_ns - progress_ns) / NS_PER_MS;
        if (idle_ms >= STALLED_AFTER_MS)
            gate->stalled_turn = stall_mark(turn);
        int64_t left_ns = writer->patience_ns - (now_ns - began_ns);
        bool gives_up =
            left_ns <= 0 || (writer->patience_ns <= USUAL_PATIENCE_NS && gate_is_stalled(store));
        if (gives_up && writer->insists) {
            left_ns += INSISTING_MS * NS_PER_MS;
            gives_up = left_ns <= 0 || (gate_is_stalled(store) && !holder_is_ready(gate));
        }

        if (word == 0 ||
            ((gives_up || idle_ms >= PROBE_INTERVAL_MS) && !session_is_alive(store, word >> 1))) {
            if (atomic_compare_exchange_strong(&gate->word, &word, mine | SLEEPERS))
                return SEKALI_OK;
            continue;
        }
        if (store_has_moved(store))
            return STORE_MOVED;
        /* Set also by one who gives up, since it may have taken another sleeper's waking. */
        if (!atomic_compare_exchange_strong(&gate->word, &word, word | SLEEPERS))
            continue;
        if (gives_up)
            return SEKALI_BUSY;
        futex_wait(&gate->word, word | SLEEPERS, sleep_ns(now_ns - began_ns, left_ns));
        if (gate->turn != turn && spin_for(gate, mine | SLEEPERS))
            return SEKALI_OK;
    }
}

sekali_result gate_enter(struct writer *writer)
{
    struct store *store = writer->store;
    struct gate *gate = &store->control->gate;
    guard_defer_cancellation();
    sekali_result result = session_start(store);
    if (result != SEKALI_OK)
        return result;
    int32_t tid = host_this_thread()->tid;
    uint32_t mine = store->session.number << 1;
    if (!spin_for(gate, mine)) {
        int64_t began_ns = clock_ns(CLOCK_MONOTONIC);
        result = wait_for(writer, mine, began_ns);
        writer->patience_ns -= clock_ns(CLOCK_MONOTONIC) - began_ns;
        if (result != SEKALI_OK)
            return result;
    }
    store_relaxed(&gate->holder_tid, tid);
    store_relaxed(&gate->turn, load_relaxed(&gate->turn) + 1);
    writer->holds_gate = true;
    if (!store_has_moved(store))
        return SEKALI_OK;
    gate_leave(writer);
    return STORE_MOVED;
}

static bool is_mine(const struct store *store)
{
    const struct gate *gate = &store->control->gate;
    return load_relaxed(&gate->holder_tid) == host_this_thread()->tid &&
           load_relaxed(&gate->word) >> 1 == store->session.number;
}

void gate_confirm(const struct store *store)
{
    if (!is_mine(store))
        guard_escape();
}

static bool release(struct gate *gate)
{
    store_relaxed(&gate->holder_tid, 0);
    bool sleepers = atomic_exchange(&gate->word, 0) & SLEEPERS;
    if (sleepers)
        futex_wake(&gate->word, 1);
    return sleepers;
}

bool gate_leave(struct writer *writer)
{
    if (!writer->holds_gate)
        return false;
    writer->holds_gate = false;
    gate_confirm(writer->store);
    bool sleepers = release(&writer->store->control->gate);
    if (writer->unlinked_fd > 0)
        close(writer->unlinked_fd);
    writer->unlinked_fd = 0;
    return sleepers;
}

void gate_give_way(struct writer *writer)
{
    if (!gate_leave(writer))
        return;
    int64_t began_ns = clock_ns(CLOCK_MONOTONIC);
    nanosleep(&(struct timespec){.tv_nsec = GIVE_WAY_NS}, NULL);
    writer->patience_ns -= clock_ns(CLOCK_MONOTONIC) - began_ns;
}

static bool look_after_fault(const struct store *store, bool releases)
{
    struct guard guard;
    volatile bool was_held = false;
    guard_enter(&guard, store->maps);
    if (sigsetjmp(guard.recovery, 0) == 0 && is_mine(store)) {
        was_held = true;
        if (releases)
            release(&store->control->gate);
    }
    guard_leave(&guard);
    return was_held;
}

bool gate_is_mine(const struct store *store)
{
    return look_after_fault(store, false);
}

void gate_abandon(const struct store *store)
{
    look_after_fault(store, true);
}
