#include "items.h"

#include <endian.h>
#include <limits.h>

/* Little-endian. The name follows with its NUL, and then the data. */
struct __attribute__((packed)) header {
    uint8_t kind;
    uint8_t flags;
    uint16_t name_size;
    uint32_t data_size;
};

bool items_add(struct buffer *list, struct item item)
{
    size_t name_size = strlen(item.name);
    struct header header = {item.kind, item.flags, htole16(name_size), htole32(item.size)};
    return name_size < PATH_MAX && buffer_append(list, &header, sizeof header) &&
           buffer_append(list, item.name, name_size + 1) &&
           buffer_append(list, item.data, item.size);
}

bool items_next(struct items *items, struct item *item)
{
    struct header header;
    size_t left = (size_t)(items->end - items->next);
    if (left < sizeof header)
        return false;
    memcpy(&header, items->next, sizeof header);
    const char *name = (const char *)items->next + sizeof header;
    size_t name_size = le16toh(header.name_size), size = le32toh(header.data_size);
    size_t front = sizeof header + name_size + 1;
    if (name_size >= PATH_MAX || left < front || left - front < size || name[name_size] != '\0')
        return false;
    *item = (struct item){header.kind, header.flags, name, items->next + front, size};
    items->next += front + size;
    return true;
}

sekali_input_info item_describe(const struct item *item)
{
    static const struct {
        const char *word;
        enum item_kind kind;
        unsigned access;
    } kinds[] = {
        {"absent", FOUND_ABSENT, SEKALI_PATH_PROBE},
        {"kind", FOUND_KIND, SEKALI_PATH_PROBE},
        {"stat", FOUND_STAT, SEKALI_PATH_STAT},
        {"link", FOUND_LINK, SEKALI_PATH_PROBE},
        {"content", FOUND_CONTENT, SEKALI_PATH_READ},
        {"listing", FOUND_LISTING, SEKALI_PATH_LIST},
        {"names", FOUND_NAMES, SEKALI_PATH_LIST},
        {"xattrs", FOUND_XATTRS, SEKALI_PATH_XATTRS},
        {"existence", FOUND_EXISTENCE, SEKALI_PATH_PROBE},
        {"links", FOUND_HARD_LINKS, 0},
        {"process", FOUND_PROCESS, 0},
        {"variable", FOUND_VARIABLE, 0},
        {"result", FOUND_RESULT, 0},
        {"ignored", FOUND_IGNORED, 0},
        {"outside", FOUND_OUTSIDE, 0},
        {"altered", FOUND_ALTERED, 0},
    };
    sekali_input_info info = {"unknown", item->name, 0};
    for (size_t at = 0; at < sizeof kinds / sizeof *kinds; at++)
        if (kinds[at].kind == item->kind)
            info = (sekali_input_info){kinds[at].word, item->name, kinds[at].access};
    if (!info.access)
        return info;
    if (item->flags & ITEM_OUTPUT && item->kind != FOUND_ABSENT)
        info.kind = "output";
    if (item->flags & ITEM_OUTPUT && item->kind == FOUND_CONTENT)
        info.access = SEKALI_PATH_WRITTEN;
    info.access |= SEKALI_PATH_NOFOLLOW | (item->flags & ITEM_TIMES ? SEKALI_PATH_TIMES : 0) |
                   (item->flags & ITEM_NO_BYTECODE ? SEKALI_PATH_BY_PYTHON : 0);
    return info;
}
