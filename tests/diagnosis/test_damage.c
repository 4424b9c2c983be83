/* A block of garbage, and writers that race or are killed. */
#include "rig.h"

#include <criterion/criterion.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(damage, .fini = rig_stop);

static void assert_readable(void)
{
    const struct diagnosis_subject subject = rig_subject();
    const size_t count = diagnosis_findings(&subject, rig.findings);
    bool sound = count <= DIAGNOSIS_FINDINGS && strlen(explain()) < SEKALI_TEXT_SIZE;
    for (size_t i = 0; i < count; i++) {
        const struct diagnosis_finding *finding = &rig.findings[i];
        sound &= finding->field_count <= DIAGNOSIS_FIELDS && finding->hit_ratio <= 1 &&
                 finding->hit_ratio_without <= 1 && finding->message[0];
    }
    struct diagnosis_field fields[DIAGNOSIS_FIELDS];
    for (size_t i = diagnosis_fields(&subject, fields); i-- > 0;)
        sound &= memchr(fields[i].name, '\0', DIAGNOSIS_NAME_SIZE) != NULL;
    cr_assert(sound);
}

Test(damage, garbage_is_survived_and_a_reset_clears_it)
{
    FOR_EACH_SEED {
        unsigned char *bytes = rig.memory;
        for (size_t i = 0; i < DIAGNOSIS_BYTES; i++)
            bytes[i] = seed % 5 == 0 ? 0xff : pick(seed % 5) ? 0 : pick(256);
        for (rig.space = 0; rig.space < DIAGNOSIS_SPACES; rig.space++) {
            for (size_t i = 0; i < SEKALI_COUNTER_COUNT; i++)
                rig.counters[rig.space][i] = (uint64_t)pick(INT64_MAX) >> pick(64);
            assert_readable();
            serve(&(struct counter){.extra = "mouse"}, 50);
            assert_readable();
        }
        rig.space = 0;
        const struct diagnosis_subject subject = rig_subject();
        memset(rig_counters(), 0, sizeof rig.counters[0]);
        diagnosis_reset(&subject);
        serve(&(struct counter){.extra = "mouse"}, 2000);
        ASSERT_FINDINGS("needless_field(mouse_x,mouse_y)");
    }
}

Test(damage, readers_write_nothing)
{
    const uint64_t seed = 1;
    rig_start(seed);
    serve(&(struct counter){.extra = "mouse"}, 2000);
    cr_assert_eq(mprotect(rig.memory, DIAGNOSIS_BYTES, PROT_READ), 0);
    assert_readable();
    ASSERT_FINDINGS("needless_field(mouse_x,mouse_y)");
}

Test(damage, killed_writers_leave_it_working)
{
    const uint64_t seed = 1;
    rig_start(seed);
    struct counter counter = {.extra = "mouse"};
    for (int round = 0; round < 20; round++) {
        int started[2];
        cr_assert_eq(pipe(started), 0);
        const pid_t writer = fork();
        cr_assert_geq(writer, 0);
        if (writer == 0) {
            serve(&counter, 100);
            close(started[1]);
            serve(&counter, 100000);
            _exit(0);
        }
        close(started[1]);
        cr_assert_eq(read(started[0], &(char){0}, 1), 0);
        kill(writer, SIGKILL);
        cr_assert_eq(waitpid(writer, NULL, 0), writer);
        close(started[0]);
        counter.images += 1000000;
    }
    serve(&counter, 2000);
    ASSERT_FINDINGS("needless_field(mouse_x,mouse_y)");
}

enum {
    THREADS = 4,
    THREAD_REQUESTS = 20000,
};

static void *write_and_read(void *site)
{
    const struct diagnosis_subject subject = rig_subject();
    struct diagnosis_finding findings[DIAGNOSIS_FINDINGS];
    sekali_key *key = sekali_key_new("test");
    for (int64_t i = 0; i < THREAD_REQUESTS; i++) {
        const int64_t total = i - (i + 1) / 5;
        sekali_key_reset(key, "test");
        sekali_key_int(key, "site", (intptr_t)site);
        sekali_key_int(key, "total", total);
        sekali_key_int(key, "request_id", i * THREADS + (intptr_t)site);
        diagnosis_note_miss(&subject, key);
        diagnosis_note_result(&subject, key,
                              &(struct diagnosis_result){total * THREADS + (intptr_t)site, 1,
                                                         SEKALI_CAUSE_UNIQUE, NULL});
        if (i % 100 == 0)
            diagnosis_findings(&subject, findings);
    }
    sekali_key_free(key);
    return NULL;
}

Test(damage, racing_threads_agree)
{
    const uint64_t seed = 1;
    rig_start(seed);
    pthread_t threads[THREADS];
    for (intptr_t i = 0; i < THREADS; i++)
        cr_assert_eq(pthread_create(&threads[i], NULL, write_and_read, (void *)i), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    rig_counters()[SEKALI_MISSES] = THREADS * THREAD_REQUESTS;
    rig_counters()[SEKALI_MISSES_UNIQUE] = THREADS * THREAD_REQUESTS;
    ASSERT_FINDINGS("needless_field(request_id)");
    cr_assert_float_eq(rig.findings[0].hit_ratio_without, 0.2, 0.05);
}
