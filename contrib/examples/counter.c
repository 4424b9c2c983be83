/* A visitor counter that draws each image once, and a day's traffic for it.
 *
 *     cc counter.c -o counter $(pkg-config --cflags --libs sekali)
 *     ./counter [--mouse] [REQUESTS]
 *
 * Four requests in five count a visit and need a new image; the fifth shows the last one again.
 * --mouse makes the mistake of keying on coordinates that an old script adds to the request.
 * Afterwards, ask `sekali doctor -s web` what is wrong. */
#include <sekali.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define RELEASE "1.0" /* the store outlives a deploy, so the code is an input too */
#define DEFAULT_REQUESTS 2000
#define TTL_MS (3600L * 1000) /* bounds what is not in the key, such as weekly totals */

struct request {
    const char *site;
    const char *design;
    long total;
    int mouse_x;
    int mouse_y;
};

static int draw(void *context, sekali_value *out)
{
    const struct request *request = context;
    char image[256];
    const int size = snprintf(image, sizeof image,
                              "<svg xmlns='http://www.w3.org/2000/svg' class='%s'>"
                              "<title>%s</title><text y='20'>%07ld</text></svg>",
                              request->design, request->site, request->total);
    if (size < 0 || (size_t)size >= sizeof image)
        return 1;
    return sekali_value_append(out, image, (size_t)size) != SEKALI_OK;
}

static sekali_result serve(sekali *cache, sekali_key *key, struct request *request,
                           int key_on_mouse, sekali_value *image)
{
    sekali_key_reset(key, "counter");
    sekali_key_str(key, "release", RELEASE);
    sekali_key_str(key, "site", request->site);
    sekali_key_str(key, "design", request->design);
    sekali_key_int(key, "total", request->total);
    if (key_on_mouse) {
        sekali_key_int(key, "mouse_x", request->mouse_x);
        sekali_key_int(key, "mouse_y", request->mouse_y);
    }
    sekali_policy policy = SEKALI_POLICY_INIT;
    policy.ttl_ms = TTL_MS;
    return sekali_fetch(cache, key, &policy, draw, request, image);
}

/* Stands in for the web server and its visitors. */
static void next_request(struct request *request, long number)
{
    if (number % 5 != 4)
        request->total++;
    request->mouse_x = rand() % 1920;
    request->mouse_y = rand() % 1080;
}

static int serve_all(sekali *cache, long requests, int key_on_mouse)
{
    sekali_key *key = sekali_key_new("counter");
    sekali_value image = SEKALI_VALUE_INIT;
    srand((unsigned)getpid()); /* so that each run counts other visits */
    struct request request = {"example.org", "retro", rand() % 9000000, 0, 0};
    long hits = 0;
    long misses = 0;
    for (long number = 0; number < requests; number++) {
        next_request(&request, number);
        const sekali_result result = serve(cache, key, &request, key_on_mouse, &image);
        if (result < 0) {
            fprintf(stderr, "counter: %s\n", sekali_describe(result));
            break;
        }
        *(result == SEKALI_HIT ? &hits : &misses) += 1; /* `image` is ready to send either way */
    }
    sekali_value_free(&image);
    sekali_key_free(key);
    printf("%ld requests: %ld hits, %ld misses\n", hits + misses, hits, misses);
    return hits + misses == requests ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    int key_on_mouse = 0;
    long requests = DEFAULT_REQUESTS;
    for (int i = 1; i < argc; i++) {
        char *end;
        if (strcmp(argv[i], "--mouse") == 0) {
            key_on_mouse = 1;
        } else if ((requests = strtol(argv[i], &end, 10)) <= 0 || *end) {
            fprintf(stderr, "usage: counter [--mouse] [REQUESTS]\n");
            return 2;
        }
    }

    const char *store = getenv("SEKALI_STORE");
    sekali *cache = sekali_open(store && *store ? store : "web", NULL);
    char trouble[SEKALI_TEXT_SIZE];
    if (sekali_status(cache) != SEKALI_OK)
        fprintf(stderr, "counter: not caching: %s\n", sekali_status_text(cache, trouble));
    const int status = serve_all(cache, requests, key_on_mouse);
    sekali_close(cache);
    return status;
}
