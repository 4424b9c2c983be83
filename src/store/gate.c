#include "store/gate.h"

#include "store/session.h"
#include "system/futex.h"
#include "system/host.h"

enum {
    SLEEPERS = 1,
    /* About as long as a batch of evictions, and less than falling asleep and waking up. */
    SPINS = 1000,
    PROBE_INTERVAL_MS = 4,
    LONGEST_SLEEP_MS = 50,
    /* For a holder that makes no progress. */
    PATIENCE_MS = 70,
    /* For one that is visibly at work, but short of a processor or blocked in the kernel. */
    LONGEST_WAIT_MS = 3000,
    GIVE_WAY_NS = 50000,
};

static void relax(void)
{
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
}

static bool spin_for(struct gate *gate, uint32_t mine)
{
    for (int spin = 0; spin < SPINS; spin++) {
        uint32_t free_word = 0;
        if (load_relaxed(&gate->word) == 0 &&
            atomic_compare_exchange_strong(&gate->word, &free_word, mine))
            return true;
        relax();
    }
    return false;
}

static bool holder_is_working(const struct store *store, const struct gate *gate)
{
    const struct gate *write_gate = &store->control->write_gate;
    if (gate->holder_pid_space != host_this_thread()->pid_space)
        return false;
    char state = host_thread_state(gate->holder_tid);
    /* The holder of the upload gate sleeps while it waits for the other. */
    if (state == 'S' && gate != write_gate && write_gate->word != 0)
        return holder_is_working(store, write_gate);
    return state == 'R' || state == 'D';
}

/* Any turn but this one is worth waiting for. The bias keeps a zeroed gate from looking stalled. */
static uint32_t stall_mark(uint32_t turn)
{
    return ~turn;
}

/* An uploader that stopped inside the write gate must not cost a second wait there. */
static void mark_stalled(const struct store *store, struct gate *gate, uint32_t turn)
{
    struct gate *write_gate = &store->control->write_gate;
    uint32_t write_turn = write_gate->turn;
    gate->stalled_turn = stall_mark(turn);
    if (gate != write_gate && gate_holder(write_gate) == gate_holder(gate) &&
        write_gate->holder_tid == gate->holder_tid)
        write_gate->stalled_turn = stall_mark(write_turn);
}

/* Hundreds of waiters that keep probing would take the processor from the holder. */
static int64_t sleep_ms(int64_t waited_ms, int64_t idle_ms)
{
    int64_t longest_ms = idle_ms < PATIENCE_MS ? PATIENCE_MS - idle_ms : LONGEST_SLEEP_MS;
    longest_ms = longest_ms < LONGEST_SLEEP_MS ? longest_ms : LONGEST_SLEEP_MS;
    return PROBE_INTERVAL_MS + waited_ms < longest_ms ? PROBE_INTERVAL_MS + waited_ms : longest_ms;
}

static sekali_result wait_for(struct store *store, struct gate *gate, uint32_t mine)
{
    const int64_t began_ms = clock_ms(CLOCK_MONOTONIC);
    int64_t progress_ms = began_ms;
    uint32_t last_turn = gate->turn;
    for (;;) {
        uint32_t word = gate->word;
        uint32_t turn = gate->turn;
        int64_t now_ms = clock_ms(CLOCK_MONOTONIC);
        if (turn != last_turn)
            progress_ms = now_ms;
        last_turn = turn;
        bool stalled = gate->stalled_turn == stall_mark(turn);
        bool suspect = stalled || now_ms - progress_ms >= PROBE_INTERVAL_MS;

        if (word == 0 || (suspect && !session_is_alive(store, word >> 1))) {
            if (atomic_compare_exchange_strong(&gate->word, &word, mine | SLEEPERS))
                return SEKALI_OK;
            continue;
        }
        if (store_has_moved(store))
            return STORE_MOVED;
        int64_t idle_ms = now_ms - progress_ms;
        bool stalls = !stalled && idle_ms >= PATIENCE_MS &&
                      (idle_ms >= LONGEST_WAIT_MS || !holder_is_working(store, gate));
        if (stalled || stalls || now_ms - began_ms >= LONGEST_WAIT_MS) {
            if (gate->turn != turn || gate->word == 0)
                continue;
            if (stalls)
                mark_stalled(store, gate, turn);
            return SEKALI_BUSY;
        }
        if (atomic_compare_exchange_strong(&gate->word, &word, word | SLEEPERS))
            futex_wait(&gate->word, word | SLEEPERS,
                       sleep_ms(now_ms - began_ms, idle_ms) * NS_PER_MS);
        if (gate->turn != turn && spin_for(gate, mine | SLEEPERS))
            return SEKALI_OK;
    }
}

sekali_result gate_enter(struct store *store, struct gate *gate)
{
    guard_defer_cancellation();
    sekali_result result = session_start(store);
    if (result != SEKALI_OK)
        return result;
    const struct thread_identity *thread = host_this_thread();
    uint32_t mine = store->session << 1;
    if (!spin_for(gate, mine) && (result = wait_for(store, gate, mine)) != SEKALI_OK)
        return result;

    store_relaxed(&gate->holder_pid_space, thread->pid_space);
    store_relaxed(&gate->holder_tid, thread->tid);
    gate_show_progress(gate);
    if (!store_has_moved(store))
        return SEKALI_OK;
    gate_leave(gate);
    return STORE_MOVED;
}

static bool is_mine(const struct gate *gate)
{
    return load_relaxed(&gate->holder_tid) == host_this_thread()->tid;
}

void gate_confirm(const struct gate *gate)
{
    if (!is_mine(gate))
        guard_escape();
}

bool gate_leave(struct gate *gate)
{
    gate_confirm(gate);
    store_relaxed(&gate->holder_tid, 0);
    bool sleepers = atomic_exchange(&gate->word, 0) & SLEEPERS;
    if (sleepers)
        futex_wake(&gate->word, 1);
    return sleepers;
}

void gate_give_way(struct gate *gate)
{
    if (gate_leave(gate))
        nanosleep(&(struct timespec){.tv_nsec = GIVE_WAY_NS}, NULL);
}

static void abandon(const struct store *store, struct gate *gate)
{
    if (gate_holder(gate) == store->session && is_mine(gate))
        gate_leave(gate);
}

void gates_abandon(const struct store *store)
{
    struct guard guard;
    guard_enter(&guard, store->maps);
    if (sigsetjmp(guard.landing, 0) == 0) {
        abandon(store, &store->control->write_gate);
        abandon(store, &store->control->upload_gate);
    }
    guard_leave(&guard);
}

void gate_show_progress(struct gate *gate)
{
    store_relaxed(&gate->turn, load_relaxed(&gate->turn) + 1);
}

bool gate_is_held(const struct store *store, const struct gate *gate)
{
    return session_is_alive(store, gate_holder(gate));
}
