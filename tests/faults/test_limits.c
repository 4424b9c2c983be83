/* Resource limits and allocations that fail. */
#include "support/interpose.h"
#include "support/rig.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>

FAULT_SUITE(limits);

static rlim_t limit;

static void set_limit(int resource, rlim_t soft)
{
    struct rlimit both;
    must(getrlimit(resource, &both) == 0);
    both.rlim_cur = soft < both.rlim_max ? soft : both.rlim_max;
    must(setrlimit(resource, &both) == 0);
}

static void use_with_small_files(void)
{
    set_limit(RLIMIT_FSIZE, limit);
    sekali *handle = open_store();
    for (int i = 0; i < 20; i++) {
        fetch(cache, fresh_number(), SIZE_FILE);
        fetch(handle, fresh_number(), SIZE_FILE);
    }
    sekali_resize(handle, SEKALI_LARGEST_STORE);
    sekali_prune(handle, NULL, NULL);
    run(fresh_number());
    set_limit(RLIMIT_FSIZE, RLIM_INFINITY);
    expect_recovery(handle);
}

Test(limits, file_size_with_a_store)
{
    must_equal(fetch(cache = open_store(), 1, SIZE_SMALL), STORED);
    for (limit = 0; limit <= 2 * MIB; limit += MIB)
        in_child(use_with_small_files);
    must_equal(get(cache, 1), 1);
}

static void create_with_small_files(void)
{
    set_limit(RLIMIT_FSIZE, limit);
    expect_refusal(SEKALI_UNUSABLE, "File too large");
}

Test(limits, file_size_with_no_store)
{
    for (limit = 0; limit <= 2 * MIB; limit += MIB)
        in_child(create_with_small_files);
    expect_recovery(cache = open_store());
}

static void leave_few_descriptors(void)
{
    int lowest = open("/dev/null", O_RDONLY);
    close(lowest);
    set_limit(RLIMIT_NOFILE, (rlim_t)lowest + limit);
}

/* The command's limit counts from a table that exec has emptied. */
static void allow_few_descriptors(void)
{
    close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC);
    set_limit(RLIMIT_NOFILE, STDERR_FILENO + 2 + limit);
}

static void use_with_few_descriptors(void)
{
    leave_few_descriptors();
    sekali *handle = open_store();
    enum outcome outcome = fetch(handle, fresh_number(), SIZE_PIECES);
    must_equal(sekali_status(handle) == SEKALI_OK, outcome == STORED);
    must(limit > 0 || outcome == UNCACHED);
    set_limit(RLIMIT_NOFILE, 1024);
    expect_recovery(handle);
}

Test(limits, descriptors)
{
    for (limit = 0; limit < 4; limit++) {
        site_remove_store(&site);
        in_child(use_with_few_descriptors);
    }
    for (limit = SANITIZED ? 8 : 0; limit < 16; limit++) {
        site_remove_store(&site);
        run_with(&(struct run){.number = 1, .prepare = allow_few_descriptors});
    }
    limit--; /* it is in the key */
    must_equal(run_with(&(struct run){.number = 1, .prepare = allow_few_descriptors}), SERVED);
}

static void hit_with_no_descriptors(void)
{
    leave_few_descriptors();
    usleep(120000);
    must_equal(fetch(cache, 1, SIZE_SMALL), SERVED);
    must_equal(fetch(cache, 2, SIZE_SMALL), UNCACHED);
}

Test(limits, hits_need_no_descriptor)
{
    must_equal(fetch(cache = open_store(), 1, SIZE_SMALL), STORED);
    in_child(hit_with_no_descriptors);
}

static uint64_t addresses_in_use(void)
{
    char pages[32] = "";
    int fd = open("/proc/self/statm", O_RDONLY);
    must(read(fd, pages, sizeof pages - 1) > 0);
    close(fd);
    return strtoull(pages, NULL, 10) * (uint64_t)getpagesize();
}

static void allow_few_addresses(void)
{
    set_limit(RLIMIT_AS, limit);
}

/* Whatever the store takes, half of what was free must stay the application's. */
static void use_with_few_addresses(void)
{
    set_limit(RLIMIT_AS, addresses_in_use() + limit);
    sekali *handle = open_store();
    enum outcome outcome = fetch(handle, fresh_number(), SIZE_PIECES);
    must_equal(sekali_status(handle), outcome == STORED ? SEKALI_OK : SEKALI_NO_MEMORY);
    void *own = mmap(NULL, limit / 2, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    must(own != MAP_FAILED && munmap(own, limit / 2) == 0);
    set_limit(RLIMIT_AS, RLIM_INFINITY);
    expect_recovery(handle);
}

Test(limits, address_space)
{
    if (SANITIZED)
        skip("sanitizers need unlimited addresses");
    sekali_close(open_with(1024 * MIB, 0));
    for (limit = 64 * MIB; limit < 8192 * MIB; limit += limit + 128 * MIB) {
        in_child(use_with_few_addresses);
        run_with(&(struct run){.number = fresh_number(), .prepare = allow_few_addresses});
    }
    must_equal(run_with(&(struct run){.number = 1, .prepare = allow_few_addresses}), STORED);
}

static int copy_in(void *value, sekali_value *out)
{
    /* The computation's own allocation is not the cache's to survive. */
    long left = interpose_allocations_left;
    interpose_allocations_left = 0;
    sekali_value_append(out, ((sekali_value *)value)->data, ((sekali_value *)value)->size);
    interpose_allocations_left = left;
    return 0;
}

/* Returns whether the allocation with this number was reached. */
static bool live_a_life(long failing, const sekali_value *expected)
{
    interpose_allocations_left = failing;
    sekali *handle = sekali_open(site.store, NULL);
    sekali_key *key = sekali_key_new("sample");
    sample_key(key, 1);
    sekali_key_file(key, "input", "/etc/passwd");
    for (int i = 0; i < 3; i++) {
        struct sample sample;
        sekali_value value = SEKALI_VALUE_INIT;
        must(sekali_fetch(handle, key, NULL, copy_in, (void *)expected, &value) >= SEKALI_HIT);
        must(sample_read(&value, 1, &sample));
        if (i == 1 && sekali_delete(handle, key) == SEKALI_OK)
            must(sekali_get(handle, key, &value) != SEKALI_HIT);
        sekali_value_free(&value);
    }
    sekali_stats *stats;
    sekali_stats_read(handle, NULL, &stats);
    sekali_stats_free(stats);
    sekali_prune(handle, NULL, NULL);
    sekali_resize(handle, 8 * MIB);
    sekali_key_free(key);
    sekali_close(handle);
    bool reached = interpose_allocations_left == 0;
    interpose_allocations_left = 0;
    return reached;
}

Test(limits, each_allocation_of_the_library)
{
    sekali_value expected = SEKALI_VALUE_INIT;
    if (SANITIZED)
        skip("sanitizers replace the allocator");
    must(sample_write((struct sample){1, 1, SIZE_PIECES, SEKALI_FOREVER}, &expected));
    long failing = 1;
    for (; live_a_life(failing, &expected); failing++) {
        sekali *handle = open_store();
        must_equal(fetch(handle, 2, SIZE_SMALL), STORED);
        sekali_close(handle);
        site_remove_store(&site);
    }
    must(failing > 20);
    sekali_value_free(&expected);
}

/* Ends once 20 failures in a row come too late to matter. */
Test(limits, each_allocation_of_run)
{
    if (SANITIZED)
        skip("sanitizers replace the allocator");
    int uncached = 0;
    for (int failing = 1, harmless = 0; harmless < 20; failing++) {
        char text[16];
        struct run rigged = {.number = fresh_number(), .is_rigged = true};
        snprintf(text, sizeof text, "%d", failing);
        setenv("FAULTS_ALLOCATION", text, 1);
        enum outcome first = run_with(&rigged);
        harmless = run_with(&rigged) == SERVED && first == STORED ? harmless + 1 : 0;
        uncached += first == UNCACHED;
    }
    must(uncached > 0);
}
