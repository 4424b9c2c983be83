/* Writes and checks records. Anyone may put any bytes under any key, so nothing is trusted until
 * record_parse() has passed it. */
#include "record.h"

#include <endian.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

static const char signature[] = {'r', 'u', 'n', 2}; /* ends with the format's version */

/* Little-endian. The name follows with its NUL, and then the data. */
typedef struct __attribute__((packed)) item_header {
    uint8_t kind;
    uint8_t name_size;
    uint16_t number;
    uint64_t data_size;
} item_header;

static bool is_stream(item_kind kind)
{
    return kind == ITEM_STDOUT || kind == ITEM_STDERR;
}

void record_discard(record_writer *writer, sekali_result trouble)
{
    sekali_value_free(&writer->bytes);
    *writer = (record_writer){.trouble = trouble};
}

static void append(record_writer *writer, const void *data, size_t size)
{
    if (writer->trouble || !size)
        return;
    if (size > writer->limit - writer->bytes.size)
        record_discard(writer, SEKALI_TOO_LARGE);
    else if (sekali_value_append(&writer->bytes, data, size) != SEKALI_OK)
        record_discard(writer, SEKALI_NO_MEMORY);
}

static item_header *last_header(const record_writer *writer)
{
    return (item_header *)((char *)writer->bytes.data + writer->last_item);
}

void record_extend(record_writer *writer, const void *data, size_t size)
{
    append(writer, data, size);
    if (!writer->trouble)
        last_header(writer)->data_size = htole64(le64toh(last_header(writer)->data_size) + size);
}

void record_add(record_writer *writer, record_item item)
{
    if (!writer->bytes.size)
        append(writer, signature, sizeof signature);
    if (!is_stream(item.kind) || !writer->last_item || last_header(writer)->kind != item.kind) {
        const char *name = item.name ? item.name : "";
        size_t name_size = strlen(name);
        if (name_size > NAME_MAX)
            record_discard(writer, SEKALI_INVALID);
        item_header header = {item.kind, name_size, htole16(item.number), 0};
        writer->last_item = writer->bytes.size;
        append(writer, &header, sizeof header);
        append(writer, name, name_size + 1);
    }
    record_extend(writer, item.data, item.size);
}

bool record_next(record_reader *reader, record_item *item)
{
    item_header header;
    size_t left = (size_t)(reader->end - reader->next);
    if (left < sizeof header)
        return false;
    memcpy(&header, reader->next, sizeof header);
    const char *name = (const char *)reader->next + sizeof header;
    size_t front = sizeof header + header.name_size + 1;
    uint64_t size = le64toh(header.data_size);
    if (left < front || left - front < size ||
        strnlen(name, header.name_size + 1) != header.name_size)
        return false;
    *item = (record_item){header.kind, le16toh(header.number), name, reader->next + front, size};
    reader->next += front + size;
    return true;
}

/* Takes the next item only if it is of that kind. */
static bool take(record_reader *reader, item_kind kind, record_item *item)
{
    return reader->next < reader->end && *reader->next == kind && record_next(reader, item);
}

static bool is_component(const char *name)
{
    return *name && !strchr(name, '/') && strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
}

static bool check_entry(record_reader *reader, int depth)
{
    record_item item;
    if (!record_next(reader, &item) || item.number > ALLPERMS ||
        (depth ? !is_component(item.name) : *item.name))
        return false;
    switch (item.kind) {
    case ITEM_FILE:
        return true;
    case ITEM_LINK:
        return depth && item.size && item.size < PATH_MAX && !memchr(item.data, 0, item.size);
    case ITEM_UNTOUCHED:
        return depth && item.size == SEKALI_DIGEST_SIZE;
    case ITEM_DIRECTORY:
        while (!take(reader, ITEM_END, &item))
            if (depth == RECORD_MAX_DEPTH || !check_entry(reader, depth + 1))
                return false;
        return true;
    default:
        return false;
    }
}

bool record_parse(const sekali_value *value, size_t output_count, record *parsed)
{
    const unsigned char *bytes = value->data;
    if (value->tag != SEKALI_TAG_COMMAND || value->size < sizeof signature ||
        memcmp(bytes, signature, sizeof signature) != 0)
        return false;
    record_reader reader = {bytes + sizeof signature, bytes + value->size};
    record_item item;

    parsed->streams.next = reader.next;
    while (take(&reader, ITEM_STDOUT, &item) || take(&reader, ITEM_STDERR, &item))
        ;
    parsed->streams.end = parsed->outputs.next = reader.next;
    for (size_t i = 0; i < output_count; i++) {
        take(&reader, ITEM_THROUGH_LINK, &item);
        if (!check_entry(&reader, 0))
            return false;
    }
    parsed->outputs.end = reader.next;
    parsed->saw_end_of_input = take(&reader, ITEM_SAW_END_OF_INPUT, &item);
    if (!take(&reader, ITEM_EXIT, &item) || item.number > UINT8_MAX)
        return false;
    parsed->exit_status = (int)item.number;
    return reader.next == reader.end;
}

/* Moves on to unread bytes of one stream. False at its end. */
static bool refill(record_reader *reader, item_kind stream, record_item *unread)
{
    while (!unread->size || unread->kind != stream)
        if (!record_next(reader, unread))
            return false;
    return true;
}

static bool same_stream(record_reader one, record_reader other, item_kind stream)
{
    record_item ours = {0}, theirs = {0};
    for (;;) {
        bool we_have = refill(&one, stream, &ours), they_have = refill(&other, stream, &theirs);
        if (!we_have || !they_have)
            return we_have == they_have;
        size_t size = MIN(ours.size, theirs.size);
        if (memcmp(ours.data, theirs.data, size) != 0)
            return false;
        ours.data = (const char *)ours.data + size;
        ours.size -= size;
        theirs.data = (const char *)theirs.data + size;
        theirs.size -= size;
    }
}

/* The bytes of the next item that the command made; empty at the end. */
static record_reader next_product(record_reader *reader)
{
    record_item item;
    while (take(reader, ITEM_UNTOUCHED, &item))
        ;
    const unsigned char *start = reader->next;
    record_next(reader, &item);
    return (record_reader){start, reader->next};
}

static bool same_outputs(record_reader one, record_reader other)
{
    for (;;) {
        record_reader ours = next_product(&one), theirs = next_product(&other);
        size_t size = (size_t)(ours.end - ours.next);
        if (size != (size_t)(theirs.end - theirs.next) || memcmp(ours.next, theirs.next, size) != 0)
            return false;
        if (!size)
            return true;
    }
}

bool record_same_result(const record *one, const record *other)
{
    return one->exit_status == other->exit_status &&
           same_stream(one->streams, other->streams, ITEM_STDOUT) &&
           same_stream(one->streams, other->streams, ITEM_STDERR) &&
           same_outputs(one->outputs, other->outputs);
}
