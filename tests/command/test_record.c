/* Records: what is written is read back, and no bytes can make a restore leave its paths. */
#include <criterion/criterion.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "command_key.h"
#include "outputs.h"

enum { PARSE_ROUNDS = 100000, RESTORE_ROUNDS = 3000 };

static char root[] = "/dev/shm/sekali-test-XXXXXX";
static unsigned seed = 1;

static size_t below(size_t bound)
{
    return (size_t)rand_r(&seed) % bound;
}

static int remove_entry(const char *path, const struct stat *entry, int type, struct FTW *position)
{
    (void)entry, (void)type, (void)position;
    return remove(path);
}

static void remove_tree(const char *path)
{
    nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static void enter_root(void)
{
    cr_assert(mkdtemp(root) && chdir(root) == 0);
}

static void leave_root(void)
{
    remove_tree(root);
}

TestSuite(record, .init = enter_root, .fini = leave_root);

static void add(record_writer *writer, item_kind kind, const char *name, const char *text)
{
    unsigned number = kind == ITEM_FILE || kind == ITEM_DIRECTORY ? S_IRWXU : 0;
    record_add(writer, (record_item){kind, number, name, text, strlen(text)});
}

static sekali_value sealed(record_writer *writer)
{
    add(writer, ITEM_EXIT, "", "");
    cr_assert_eq(writer->trouble, SEKALI_OK);
    writer->bytes.tag = SEKALI_TAG_COMMAND;
    return writer->bytes;
}

static sekali_value sample(void)
{
    record_writer writer = {.limit = UINT64_MAX};
    add(&writer, ITEM_STDOUT, "", "out");
    add(&writer, ITEM_STDERR, "", "err");
    add(&writer, ITEM_DIRECTORY, "", "");
    add(&writer, ITEM_FILE, "a", "content");
    add(&writer, ITEM_LINK, "b", "a");
    add(&writer, ITEM_END, "", "");
    add(&writer, ITEM_SAW_END_OF_INPUT, "", "");
    return sealed(&writer);
}

Test(record, the_format_is_pinned)
{
    static const char expected[] = "run\2"
                                   "1\0\0\0\3\0\0\0\0\0\0\0\0abc"
                                   "x\0\7\0\0\0\0\0\0\0\0\0";
    record_writer writer = {.limit = sizeof expected};
    add(&writer, ITEM_STDOUT, "", "ab");
    add(&writer, ITEM_STDOUT, "", "c");
    record_add(&writer, (record_item){ITEM_EXIT, .number = 7});
    cr_assert_eq(writer.bytes.size, sizeof expected);
    cr_assert_arr_eq(writer.bytes.data, expected, sizeof expected);
    add(&writer, ITEM_STDOUT, "", "d");
    cr_assert(writer.trouble == SEKALI_TOO_LARGE && !writer.bytes.data);
}

Test(record, only_the_whole_record_passes)
{
    sekali_value value = sample();
    record parsed;
    cr_assert(record_parse(&value, 1, &parsed) && parsed.saw_end_of_input);
    cr_assert(!record_parse(&value, 0, &parsed) && !record_parse(&value, 2, &parsed));
    while (value.size--)
        cr_assert(!record_parse(&value, 1, &parsed));
    sekali_value_free(&value);
}

/* Release 0.1.0 stored unwatched results under the keys that --declared-only has now. */
Test(record, a_result_of_the_first_format_is_refused)
{
    sekali_value value = sample();
    record parsed;
    ((char *)value.data)[strlen("run")] = 1;
    cr_assert(!record_parse(&value, 1, &parsed));
    sekali_value_free(&value);
}

Test(record, mutations_are_refused_or_stay_in_bounds)
{
    sekali_value original = sample();
    size_t passed = 0;
    for (int round = 0; round < PARSE_ROUNDS; round++) {
        /* Of the exact size, so that the sanitizers see a read past it. */
        size_t size = below(4) ? original.size : 1 + below(original.size);
        unsigned char *bytes = memcpy(malloc(size), original.data, size);
        for (size_t changes = 1 + below(3); changes; changes--)
            bytes[below(size)] = below(2) ? below(256) : (unsigned char)"12tflduenx\xff"[below(12)];
        sekali_value value = {.data = bytes, .size = size, .tag = SEKALI_TAG_COMMAND};
        record parsed;
        if (record_parse(&value, 1, &parsed)) {
            passed++;
            if (!record_same_result(&parsed, &parsed) || parsed.outputs.end >= bytes + size)
                cr_assert_fail("round %d", round);
        }
        free(bytes);
    }
    cr_assert(passed > 0 && passed < PARSE_ROUNDS / 2);
    sekali_value_free(&original);
}

static void add_hostile_entry(record_writer *writer, int depth)
{
    static const char *const names[] = {"a", "a", "a", "a", "a", "a", "b", "..", "../a", "a/a", ""};
    static const char *const targets[] = {"..", "../..", "../victim", "../../victim"};
    const char *name = depth || !below(9) ? names[below(sizeof names / sizeof *names)] : "";
    size_t choice = depth || !below(4) ? below(3) : 0;
    if (choice == 0 && depth < 3) {
        add(writer, ITEM_DIRECTORY, name, "");
        for (size_t count = below(4); count; count--)
            add_hostile_entry(writer, depth + 1);
        add(writer, ITEM_END, "", "");
    } else {
        add(writer, choice == 1 ? ITEM_LINK : ITEM_FILE, name, targets[below(4)]);
    }
}

Test(record, no_record_writes_outside_its_output)
{
    const text_list outputs = {(const char *[]){"work/out"}, 1};
    struct stat outer, victim, now;
    cr_assert(mkdir("work", S_IRWXU) == 0 && mkdir("work/victim", S_IRWXU) == 0);
    cr_assert(stat(".", &outer) == 0 && stat("work/victim", &victim) == 0);
    let_timestamps_pass(victim.st_ctim);
    size_t restored = 0;
    for (int round = 0; round < RESTORE_ROUNDS; round++) {
        record_writer writer = {.limit = UINT64_MAX};
        if (!below(8))
            add(&writer, ITEM_THROUGH_LINK, "", "victim");
        add_hostile_entry(&writer, 0);
        sekali_value value = sealed(&writer);
        record parsed;
        if (record_parse(&value, 1, &parsed))
            restored += outputs_restore(&outputs, parsed.outputs, 0, &(reason){0});
        sekali_value_free(&value);
        if (!below(4)) /* else the next record meets the links of this one */
            remove_tree("work/out");
    }
    remove_tree("work/out");
    cr_assert_gt(restored, RESTORE_ROUNDS / 10);
    cr_assert(stat(".", &now) == 0 && same_stamp(&outer, &now));
    cr_assert(stat("work/victim", &now) == 0 && same_stamp(&victim, &now));
    cr_assert(rmdir("work/victim") == 0 && rmdir("work") == 0);
}

static void plant(const sekali_value *value)
{
    run_settings settings = {.common.operands = (char *[]){"echo", "real", NULL},
                             .declared_only = true};
    program echo;
    cr_assert_eq(program_find("echo", &echo), 0);
    command_key built = command_key_build(&settings, &echo);
    sekali *cache = sekali_open("./store", NULL);
    sekali_policy policy = SEKALI_POLICY_INIT;
    policy.tag = value->tag;
    cr_assert_eq(sekali_put(cache, built.key, value->data, value->size, &policy), SEKALI_OK);
    sekali_close(cache);
    command_key_free(&built);
}

static void expect_answer(const char *expected)
{
    char line[16] = "";
    FILE *output = popen("\"$SEKALI\" run --declared-only -s ./store echo real </dev/null", "r");
    cr_assert(output && fgets(line, sizeof line, output));
    cr_assert_eq(pclose(output), 0);
    cr_assert_str_eq(line, expected);
}

Test(record, the_command_runs_when_its_key_holds_something_else)
{
    record_writer writer = {.limit = UINT64_MAX};
    add(&writer, ITEM_STDOUT, "", "planted\n");
    sekali_value good = sealed(&writer), raw = good, cut = good, with_output = sample();
    plant(&good);
    expect_answer("planted\n");

    raw.tag = SEKALI_TAG_RAW;
    cut.size--;
    const sekali_value *foreign[] = {&raw, &cut, &with_output};
    for (size_t i = 0; i < 3; i++) {
        plant(foreign[i]);
        expect_answer("real\n");
    }
    sekali_value_free(&good);
    sekali_value_free(&with_output);
}
