/* Seeded damage to a store with a history, so that its free pages hold older values.
 * FAULTS_SEED and FAULTS_ROUNDS choose another or a longer run. */
#include "support/dice.h"
#include "support/rig.h"

#include <inttypes.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

FAULT_SUITE(fuzz);

enum { KEYS = 300 };

static struct site original;
static uint64_t versions[KEYS];
static uint64_t round_number;
static uint64_t dice;

static uint64_t setting(const char *name, uint64_t otherwise)
{
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : otherwise;
}

static bool change(sekali *handle, uint64_t number)
{
    static uint64_t last_version;
    uint64_t version = dice_below(&dice, 5) ? ++last_version : 0;
    size_t size = number % 50 ? SIZE_SMALL : SIZE_PIECES;
    versions[number] = version;
    return (version ? put(handle, number, version, size) : erase(handle, number)) == SEKALI_OK;
}

static void make_original(void)
{
    sekali *handle = open_with(SEKALI_SMALLEST_STORE, 0);
    for (int i = 0; i < 4 * KEYS; i++) {
        must(change(handle, dice_below(&dice, KEYS)));
        get(handle, dice_below(&dice, KEYS / 2));
    }
    sekali_close(handle);
    original = site;
    snprintf(original.store, sizeof original.store, "%s/original", site.root);
    must(rename(site.store, original.store) == 0);
}

static int ignore_entry(void *context, const sekali_entry_info *entry)
{
    (void)context;
    return strlen(entry->name_space) > SEKALI_TEXT_SIZE;
}

static int ignore_finding(void *context, const sekali_finding *finding)
{
    (void)context;
    return strlen(finding->message) > SEKALI_TEXT_SIZE;
}

static int ignore_flight(void *context, const sekali_flight_info *flight)
{
    (void)context;
    return strlen(flight->name_space) > SEKALI_TEXT_SIZE;
}

static int ignore_miss(void *context, const sekali_miss_info *miss)
{
    (void)context;
    return strlen(miss->why) > SEKALI_TEXT_SIZE;
}

/* Returns whether the value is lost. */
static bool read_key(sekali *handle, uint64_t number)
{
    uint64_t version = get(handle, number);
    must_or(version == 0 || version == versions[number],
            "round %" PRIu64 ": key %" PRIu64 " went back from version %" PRIu64 " to %" PRIu64,
            round_number, number, versions[number], version);
    return version != versions[number];
}

static bool read_everything(sekali *handle)
{
    sekali_stats *stats;
    sekali_stats_read(handle, NULL, &stats);
    sekali_stats_free(stats);
    must(sekali_list_entries(handle, NULL, ignore_entry, NULL) != SEKALI_INTERRUPTED);
    must(sekali_list_findings(handle, NULL, ignore_finding, NULL) != SEKALI_INTERRUPTED);
    must(sekali_list_flights(handle, NULL, ignore_flight, NULL) != SEKALI_INTERRUPTED);
    must(sekali_list_misses(handle, NULL, ignore_miss, NULL) != SEKALI_INTERRUPTED);
    sekali_expired_bytes(handle, NULL, &(uint64_t){0});
    bool lost = false;
    for (uint64_t number = 0; number < KEYS; number++)
        lost |= read_key(handle, number);
    return lost;
}

static sekali *writers_handle;
static volatile struct {
    bool is_writing;
    bool has_lost;
} *writer;

static void be_the_writer(void)
{
    for (int i = 0; i < 2 * KEYS; i++) {
        enum {
            ATTEMPTS = 20 /* a write may report trouble, but not for long */
        };
        uint64_t number = dice_below(&dice, KEYS);
        bool changed = false;
        writer->is_writing = true;
        for (int attempt = 0; attempt < ATTEMPTS && !changed; attempt++)
            changed = change(writers_handle, number);
        writer->is_writing = false;
        must(changed);
        writer->has_lost |= read_key(writers_handle, dice_below(&dice, KEYS));
    }
    writer->has_lost |= read_everything(writers_handle);
}

/* In a child, since a crash inside a write over damage is outside the promise. It must be rare. */
static bool write_and_read(sekali *handle)
{
    static uint64_t crashes;
    if (!writer)
        writer =
            mmap(NULL, sizeof *writer, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    writer->is_writing = writer->has_lost = false;
    writers_handle = handle;
    if (wait_status(start_child(be_the_writer)) != 0)
        must(writer->is_writing && ++crashes <= 3 + round_number / 20);
    return writer->has_lost;
}

static void damage(enum store_file target)
{
    if (target == LOG_FILE && dice_below(&dice, 2))
        site_damage_tree(&site, &dice);
    else
        site_damage(&site, target, &dice);
}

/* `use` says whether it noticed the damage. */
static void fuzz(enum store_file target, bool (*use)(sekali *), uint64_t usual_rounds)
{
    uint64_t rounds = setting("FAULTS_ROUNDS", usual_rounds / (SANITIZED ? 4 : 1));
    uint64_t noticed = 0;
    dice = setting("FAULTS_SEED", 1);
    alarm(HANG_SECONDS + rounds / 10);
    lift_time_limit();
    /* Under Meson's MALLOC_PERTURB_, a damaged length would have gigabytes filled. */
    mallopt(M_PERTURB, 0);
    make_original();
    for (round_number = 0; round_number < rounds; round_number++) {
        must(site_copy_store(&original, &site));
        sekali *handle = round_number % 2 ? open_store() : NULL;
        for (uint64_t blows = 1 + dice_below(&dice, 8); blows > 0; blows--)
            damage(target);
        handle = handle ? handle : open_store();
        noticed += use(handle);
        sekali_close(handle);
        site_remove_store(&site);
    }
    must(noticed > 0 && noticed < rounds);
}

Test(fuzz, reading_damaged_pages)
{
    fuzz(LOG_FILE, read_everything, 500);
}

Test(fuzz, reading_with_a_damaged_control_file)
{
    fuzz(CONTROL_FILE, read_everything, 500);
}

Test(fuzz, reading_with_a_damaged_table)
{
    fuzz(TABLE_FILE, read_everything, 300);
}

Test(fuzz, writing_over_damaged_pages)
{
    fuzz(LOG_FILE, write_and_read, 150);
}

Test(fuzz, writing_with_a_damaged_control_file)
{
    fuzz(CONTROL_FILE, write_and_read, 150);
}
