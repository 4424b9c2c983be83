#include "support/rig.h"

#include "system/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum {
    /* The promised 100 ms, and some for delays that the scheduler does not account for. */
    LONGEST_CALL_MS = SANITIZED ? 500 : 130,
    /* Two programs must start, and their waits for a processor are not known. */
    LONGEST_RUN_MS = SANITIZED ? 10000 : 2000,
    LONGEST_RECOVERY_MS = 5000,
};

struct site site;
sekali *cache;
static pid_t test_thread;
static bool is_timed = true;

/* An environment in which LMDB met a fault is leaked on purpose. */
const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void)
{
    return "leak:liblmdb";
}

void rig_prepare(void)
{
    unsetenv("SEKALI_MAX_SIZE");
    must(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) == 0);
    must(site_make(&site, "/dev/shm"));
}

void rig_start(void)
{
    test_thread = gettid();
    alarm(HANG_SECONDS);
    rig_prepare();
}

void rig_end(void)
{
    sekali_close(cache);
    site_remove(&site);
}

void rig_fail(const char *file, int line, const char *format, ...)
{
    char text[4 * SEKALI_TEXT_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (gettid() == test_thread && getppid() != 0)
        cr_assert_fail("%s:%d: %s", file, line, text);
    fprintf(stderr, "%s:%d: %s\n", file, line, text);
    abort();
}

void rig_compare(const char *file, int line, const char *what, int64_t actual, int64_t expected)
{
    if (actual != expected)
        rig_fail(file, line, "%s is %" PRId64 ", not %" PRId64, what, actual, expected);
}

void mount_small_tmpfs(uint64_t bytes)
{
    if (!site_mount(&site, bytes))
        skip("needs the right to mount");
}

void move_to_disk(void)
{
    site_remove(&site);
    must(site_make(&site, "/var/tmp"));
    lift_time_limit();
}

off_t used_bytes(enum store_file file)
{
    char path[PATH_MAX];
    struct stat status;
    must(site_path(&site, file, path) && stat(path, &status) == 0);
    return status.st_blocks * 512;
}

void spoil(struct sample sample, size_t skip)
{
    enum { NEEDLE = 16 };
    sekali_value value = SEKALI_VALUE_INIT;
    size_t size = (size_t)used_bytes(LOG_FILE);
    int fd = site_open(&site, LOG_FILE);
    char *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    must(data != MAP_FAILED && sample_write(sample, &value));
    /* The first needle may lie across two blocks. */
    for (size_t at = skip; at < skip + 2 * NEEDLE; at += NEEDLE) {
        for (char *copy; (copy = memmem(data, size, (char *)value.data + at, NEEDLE));)
            *copy ^= 1;
    }
    munmap(data, size);
    close(fd);
    sekali_value_free(&value);
}

int64_t held_ms(void)
{
    char text[96] = "0 0";
    int64_t now_ns;
    int64_t queued_ns;
    int fd = open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC);
    /* Again if the thread lost its processor between the two readings. */
    do {
        now_ns = clock_ns(CLOCK_MONOTONIC);
        (void)!pread(fd, text, sizeof text - 1, 0);
        queued_ns = strtoll(strchrnul(text, ' '), NULL, 10);
    } while (clock_ns(CLOCK_MONOTONIC) - now_ns > NS_PER_MS);
    if (fd >= 0)
        close(fd);
    return (now_ns - queued_ns) / NS_PER_MS;
}

void lift_time_limit(void)
{
    is_timed = false;
}

static int64_t start_timing(void)
{
    return is_timed ? held_ms() : 0;
}

static void check_timing(int64_t began_ms, int64_t longest_ms, const char *what)
{
    int64_t spent_ms = start_timing() - began_ms;
    must_or(spent_ms <= longest_ms, "%s was held up for %" PRId64 " ms", what, spent_ms);
}

sekali *open_with(uint64_t max_size, unsigned flags)
{
    sekali_options options = SEKALI_OPTIONS_INIT;
    options.max_size = max_size;
    options.flags = flags;
    int64_t began_ms = start_timing();
    sekali *handle = sekali_open(site.store, &options);
    check_timing(began_ms, LONGEST_CALL_MS, "opening");
    return handle;
}

sekali *open_store(void)
{
    return open_with(0, 0);
}

uint64_t fresh_number(void)
{
    static _Atomic uint32_t given;
    return (uint64_t)getpid() << 32 | ++given;
}

struct call {
    sekali_key *key;
    sekali_value value;
    int64_t began_ms;
};

static struct call begin_call(uint64_t number)
{
    struct call call = {sekali_key_new("sample"), SEKALI_VALUE_INIT, start_timing()};
    sample_key(call.key, number);
    return call;
}

static void end_call(struct call *call, const char *what)
{
    check_timing(call->began_ms, LONGEST_CALL_MS, what);
    sekali_value_free(&call->value);
    sekali_key_free(call->key);
}

static int compute(void *sample, sekali_value *out)
{
    return !sample_write(*(const struct sample *)sample, out);
}

enum outcome fetch(sekali *handle, uint64_t number, size_t size)
{
    return fetch_with_trouble(handle, number, size, &(sekali_result){SEKALI_OK});
}

enum outcome fetch_with_trouble(sekali *handle, uint64_t number, size_t size,
                                sekali_result *trouble)
{
    struct sample sample = {number, 1, size, SEKALI_FOREVER};
    sekali_report report = SEKALI_REPORT_INIT;
    sekali_policy policy = SEKALI_POLICY_INIT;
    policy.report = &report;
    struct call call = begin_call(number);
    sekali_result result = sekali_fetch(handle, call.key, &policy, compute, &sample, &call.value);
    must_or(result >= SEKALI_HIT, "a fetch failed: %s", sekali_describe(result));
    must(sample_read(&call.value, number, &sample));
    end_call(&call, "a fetch");
    *trouble = report.trouble;
    return result == SEKALI_HIT ? SERVED : report.trouble == SEKALI_OK ? STORED : UNCACHED;
}

sekali_result put(sekali *handle, uint64_t number, uint64_t version, size_t size)
{
    struct call call = begin_call(number);
    must(sample_write((struct sample){number, version, size, SEKALI_FOREVER}, &call.value));
    sekali_result result = sekali_put(handle, call.key, call.value.data, call.value.size, NULL);
    end_call(&call, "a put");
    return result;
}

sekali_result erase(sekali *handle, uint64_t number)
{
    struct call call = begin_call(number);
    sekali_result result = sekali_delete(handle, call.key);
    end_call(&call, "a delete");
    return result;
}

uint64_t get(sekali *handle, uint64_t number)
{
    struct sample sample = {0};
    struct call call = begin_call(number);
    if (sekali_get(handle, call.key, &call.value) == SEKALI_HIT)
        must(sample_read(&call.value, number, &sample));
    end_call(&call, "a get");
    return sample.version;
}

sekali_flight *claim(sekali *handle, uint64_t number)
{
    sekali_value value = SEKALI_VALUE_INIT;
    sekali_flight *flight;
    sekali_key *key = sekali_key_new("sample");
    sample_key(key, number);
    must_equal(sekali_begin(handle, key, NULL, &value, &flight), SEKALI_MISS);
    sekali_key_free(key);
    return flight;
}

uint64_t counter(sekali *handle, sekali_counter which)
{
    sekali_stats *stats;
    must_equal(sekali_stats_read(handle, NULL, &stats), SEKALI_OK);
    uint64_t count = stats->counters[which];
    sekali_stats_free(stats);
    return count;
}

/* Opened once, so that it can still be started by a user who cannot reach the build. */
static int command(bool is_rigged)
{
    static int programs[2];
    if (!programs[is_rigged]) {
        const char *path = getenv(is_rigged ? "SEKALI_RIGGED" : "SEKALI");
        must_or(path, "run this through `meson test`");
        programs[is_rigged] = open(path, O_PATH | O_CLOEXEC);
    }
    return programs[is_rigged];
}

static _Noreturn void become_run(const struct run *run, int out, int errors)
{
    setenv("LSAN_OPTIONS", "detect_leaks=0", 1); /* it too may leak an environment */
    char number[24];
    snprintf(number, sizeof number, "%" PRIu64, run->number);
    char *words[] = {"sekali", "run",  "-s", site.store, run->is_quiet ? "--" : "-v",
                     "echo",   number, NULL};
    must(dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO) >= 0 && chdir("/") == 0);
    must(dup2(out, STDOUT_FILENO) >= 0 && dup2(errors, STDERR_FILENO) >= 0);
    setenv("PATH", "/usr/bin:/bin", 1);
    if (run->prepare)
        run->prepare();
    fexecve(command(run->is_rigged), words, environ);
    abort();
}

static void take_text(const int ends[2], char *text, size_t room)
{
    close(ends[1]);
    ssize_t size = read(ends[0], text, room - 1);
    text[size > 0 ? size : 0] = '\0';
    close(ends[0]);
}

enum outcome run_with(struct run *run)
{
    struct cue out = cue_new();
    struct cue errors = cue_new();
    char printed[32];
    char expected[32];
    must(command(run->is_rigged) >= 0);
    int64_t began_ms = start_timing();
    pid_t child = fork();
    if (child == 0)
        become_run(run, out.ends[1], errors.ends[1]);
    int status = wait_status(child);
    check_timing(began_ms, LONGEST_RUN_MS, "a run");
    take_text(out.ends, printed, sizeof printed);
    take_text(errors.ends, run->said, sizeof run->said);
    snprintf(expected, sizeof expected, "%" PRIu64 "\n", run->number);
    must_or(status == 0 && !strcmp(printed, expected), "run ended with %#x, \"%s\" and \"%s\"",
            status, printed, run->said);
    must_or(strchr(run->said, '\n') == strrchr(run->said, '\n'), "run said \"%s\"", run->said);
    if (strstr(run->said, "HIT"))
        return SERVED;
    return strstr(run->said, "MISS") && !strstr(run->said, "not stored") ? STORED : UNCACHED;
}

enum outcome run(uint64_t number)
{
    return run_with(&(struct run){.number = number});
}

struct log {
    int calls;
    sekali_result trouble;
    char message[2 * SEKALI_TEXT_SIZE];
};

static void note_trouble(void *context, sekali_result trouble, const char *message)
{
    struct log *log = context;
    log->calls++;
    log->trouble = trouble;
    snprintf(log->message, sizeof log->message, "%s", message);
}

static void expect_explanation(const char *text, const char *words)
{
    must_or(strstr(text, site.store) && strstr(text, words), "\"%s\" lacks the store or \"%s\"",
            text, words);
}

void expect_refusal(sekali_result status, const char *words)
{
    char text[SEKALI_TEXT_SIZE];
    struct log log = {0};
    sekali_options options = SEKALI_OPTIONS_INIT;
    options.log = note_trouble;
    options.context = &log;
    sekali *handle = sekali_open(site.store, &options);
    for (int i = 0; i < 3; i++)
        must_equal(fetch(handle, fresh_number(), SIZE_SMALL), UNCACHED);
    must_equal(put(handle, fresh_number(), 1, SIZE_SMALL), status);
    must_equal(sekali_status(handle), status);
    expect_explanation(sekali_status_text(handle, text), words);
    must_equal(log.calls, 1);
    must_equal(log.trouble, status);
    expect_explanation(log.message, words);
    sekali_close(handle);

    struct run quiet = {.number = fresh_number(), .is_quiet = true, .is_rigged = true};
    run_with(&quiet);
    expect_explanation(quiet.said, words);
}

static bool shares_a_store(sekali *old, sekali *young)
{
    uint64_t number = fresh_number();
    return fetch(old, number, SIZE_SMALL) == STORED && get(young, number) == 1 &&
           put(young, number, 2, SIZE_FILE) == SEKALI_OK && get(old, number) == 2;
}

void expect_recovery(sekali *old)
{
    char text[SEKALI_TEXT_SIZE];
    sekali *young = open_store();
    int64_t began_ms = held_ms();
    while (!shares_a_store(old, young)) {
        must_or(held_ms() - began_ms < LONGEST_RECOVERY_MS, "no recovery: %s",
                sekali_status_text(old, text));
        usleep(10000);
    }
    sekali_close(young);
    must_equal(sekali_status(old), SEKALI_OK);

    uint64_t number = fresh_number();
    uint64_t hits = counter(old, SEKALI_HITS);
    must_equal(run(number), STORED);
    must_equal(run(number), SERVED);
    must(counter(old, SEKALI_HITS) != hits);
}

pid_t start_child(void (*body)(void))
{
    pid_t child = fork();
    must(child >= 0);
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        body();
        _exit(0);
    }
    return child;
}

int wait_status(pid_t child)
{
    int status = 0;
    must(child > 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, WUNTRACED)) == child);
    return status;
}

void in_child(void (*body)(void))
{
    must_equal(wait_status(start_child(body)), 0);
}

void await_stop(pid_t child)
{
    int status = wait_status(child);
    must_or(WIFSTOPPED(status), "the child ended with %#x", status);
}

void kill_child(pid_t child)
{
    must(child > 0 && kill(child, SIGKILL) == 0);
    must_equal(wait_status(child), SIGKILL);
}

void drop_privileges(void)
{
    must(command(false) >= 0 && command(true) >= 0);
    if (geteuid() != 0)
        return;
    must(chown(site.root, STRANGER, STRANGER) == 0);
    must(setgroups(0, NULL) == 0 && setgid(STRANGER) == 0 && setuid(STRANGER) == 0);
}

struct cue cue_new(void)
{
    struct cue cue;
    must(pipe2(cue.ends, O_CLOEXEC) == 0);
    return cue;
}

void cue_give(const struct cue *cue)
{
    must(write(cue->ends[1], "", 1) == 1);
}

void cue_await(const struct cue *cue)
{
    char byte;
    must(TEMP_FAILURE_RETRY(read(cue->ends[0], &byte, 1)) == 1);
}
