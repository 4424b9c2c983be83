/* Addresses, records and counts, with no server. */
#include "entries/update.h"
#include "upstream/address.h"
#include "upstream/record.h"

#include <criterion/criterion.h>
#include <openssl/hmac.h>
#include <stdlib.h>

Test(address, usual_forms)
{
    static const struct {
        const char *text, *host, *user, *password;
        unsigned port, database;
    } cases[] = {
        {"redis://cache", "cache", "", "", 6379, 0},
        {" Redis://Cache.example:7000/3\r\n", "Cache.example", "", "", 7000, 3},
        {"valkey://:100%@[::1]/", "::1", "", "100%", 6379, 0},
        {"redis://me:a%40b:c@d@10.0.0.1:1", "10.0.0.1", "me", "a@b:c@d", 1, 0},
        {"UNIX:///run/my%20socket ", "/run/my socket", "", "", 6379, 0},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct address address;
        cr_assert_null(address_parse(cases[i].text, &address), "%s", cases[i].text);
        cr_assert_str_eq(address.host, cases[i].host);
        cr_assert_str_eq(address.user, cases[i].user);
        cr_assert_str_eq(address.password, cases[i].password);
        cr_assert(address.port == cases[i].port && address.database == cases[i].database);
    }
}

Test(address, mistakes_are_named)
{
    static const char *const cases[][2] = {
        {"cache:6379", "redis://"}, {"https://cache", "rediss://"},  {"redis://", "host"},
        {"redis://::1", "IPv6"},    {"redis://a:0", "port"},         {"redis://a:65536", "port"},
        {"redis://a b", "name"},    {"redis://a/0?x=1", "database"}, {"redis://word@a", "password"},
        {"redis://:%00@a", "NUL"},  {"unix://relative", "absolute"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const char *wrong = address_parse(cases[i][0], &(struct address){0});
        cr_assert(wrong && strstr(wrong, cases[i][1]), "%s", cases[i][0]);
    }
}

Test(address, a_password_is_never_taken_for_a_path_or_host)
{
    static const char *const cases[] = {"unix:///socket?password=word", "unix:///socket?auth=word",
                                        "redis://a:1/0?db=1&password=wo@rd"};
    struct address address;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        cr_assert_not_null(address_parse(cases[i], &address), "%s", cases[i]);
    cr_assert_null(address_parse("unix:///a%3Fb", &address));
    cr_assert_str_eq(address.host, "/a?b");
}

Test(address, any_text_is_safe)
{
    static const char *const pieces[] = {"@", ":", "/", "[", "]", "%", "%4", "1", "a", " ", "\xff"};
    unsigned seed = 1, accepted = 0;
    for (int trial = 0; trial < 50000; trial++) {
        char text[2048];
        char *end = stpcpy(text, trial % 4 ? "redis://" : "unix://");
        for (int left = rand_r(&seed) % (trial % 100 ? 8 : 900); left > 0; left--)
            end = stpcpy(end, pieces[(size_t)rand_r(&seed) % (sizeof pieces / sizeof *pieces)]);
        char *exact = strdup(text); /* so that a sanitizer sees a read past its end */
        struct address address;
        if (!address_parse(exact, &address)) {
            accepted++;
            cr_assert(*address.host && address.port >= 1 && address.port <= 65535, "%s", text);
        }
        free(exact);
    }
    cr_assert_gt(accepted, 1000);
}

Test(record, the_code_is_openssls_hmac_and_covers_every_byte)
{
    unsigned seed = 1;
    for (size_t size = 16; size < 140; size++) {
        unsigned char noise[140], message[512], code[SEKALI_DIGEST_SIZE];
        struct key_id id = {0};
        struct secret secret;
        struct buffer bytes = {0};
        struct record record;
        for (size_t i = 0; i < sizeof noise; i++)
            noise[i] = id.digest[i % sizeof id.digest] = (unsigned char)rand_r(&seed);
        secret_set(&secret, (const char *)noise, size);
        sekali_buffer value = {noise, size - 16};
        struct new_entry new_entry = new_entry_of(&id, &value, 1);
        cr_assert(record_sign(&secret, &new_entry, (sekali_buffer){noise + 1, size % 7}, &bytes));

        memcpy(message, bytes.data, bytes.size);
        memcpy(message, id.digest, sizeof id.digest);
        HMAC(EVP_sha256(), noise, (int)size, message, bytes.size, code, NULL);
        cr_assert_arr_eq(bytes.data, code, sizeof code);
        cr_assert(record_verify(&secret, &id, (sekali_buffer){bytes.data, bytes.size}, &record));
        cr_assert(record.list.size == size % 7 && record.value.size == value.size);
        cr_assert(!memcmp(record.value.data, noise, value.size));

        size_t at = (size_t)rand_r(&seed) % bytes.size;
        cr_assert(!record_verify(&secret, &id, (sekali_buffer){bytes.data, at}, &record));
        bytes.data[at] ^= 1;
        cr_assert(!record_verify(&secret, &id, (sekali_buffer){bytes.data, bytes.size}, &record));
        free(bytes.data);
    }
}

Test(count, only_the_usual_spelling)
{
    static const char *const wrong[] = {"",   "-",  "-0", "+1",
                                        "01", " 1", "1 ", "9223372036854775808"};
    int64_t number;
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++)
        cr_assert(!counter_parse((sekali_buffer){wrong[i], strlen(wrong[i])}, &number));
    cr_assert(counter_parse((sekali_buffer){"-9223372036854775808", 20}, &number));
    cr_assert_eq(number, INT64_MIN);
}
