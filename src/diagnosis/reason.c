#include "diagnosis/reason.h"

#include "diagnosis/names.h"
#include "diagnosis/wording.h"

#include <string.h>

static void append(char text[SEKALI_TEXT_SIZE], const char *more)
{
    strncat(text, more, SEKALI_TEXT_SIZE - 1 - strlen(text));
}

void reason_set(struct diagnosis_reason *reason, const char *text)
{
    reason->involved = reason->count = 0;
    reason->is_found = false;
    reason->text[0] = '\0';
    append(reason->text, text);
}

uint64_t reason_filter_bits(uint32_t id)
{
    return UINT64_C(1) << id % 64 | UINT64_C(1) << id / 64 % 64;
}

void reason_add(struct diagnosis_reason *reason, enum change change,
                char names[][DIAGNOSIS_NAME_SIZE], size_t count)
{
    static const char *const verbs[CHANGE_COUNT][2] = {
        {" changed", " changed"}, {" is new", " are new"}, {" is gone", " are gone"}};
    if (!count)
        return;
    char list[WORDING_LIST_SIZE];
    wording_list(list, names, count);
    append(reason->text, reason->text[0] ? "; " : "");
    append(reason->text, list);
    append(reason->text, verbs[change][count > 1]);
    for (size_t i = 0; i < count; i++)
        reason->involved |= reason_filter_bits(names_id(names[i], strlen(names[i])));
    reason->count = change == CHANGED && count <= DIAGNOSIS_REASON_NAMES ? count : 0;
    memcpy(reason->changed, names, reason->count * DIAGNOSIS_NAME_SIZE);
}

void reason_set_found(struct diagnosis_reason *reason, const char *text, size_t name_size)
{
    reason_set(reason, text);
    reason->is_found = true;
    reason->count = name_size > 0;
    names_shorten(text, name_size, reason->changed[0]);
}
