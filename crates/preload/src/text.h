/* Strings and lists of strings. Sanitizers intercept the C library's functions for these, and
   MemorySanitizer would take this library's buffers for uninitialized. */

#include <stdbool.h>
#include <stddef.h>

static size_t length_of(const char *text) {
    size_t length = 0;
    while (text[length]) length++;
    return length;
}

/* How far it is to the end of `text`, or to the first of the `separators`. */
static size_t span_to(const char *text, const char *separators) {
    for (size_t length = 0;; length++) {
        if (!text[length]) return length;
        for (const char *separator = separators; *separator; separator++)
            if (text[length] == *separator) return length;
    }
}

/* What follows `prefix`, if `text` starts with it. */
static const char *after(const char *text, const char *prefix) {
    while (*prefix)
        if (*text++ != *prefix++) return NULL;
    return text;
}

static bool is(const char *text, const char *other) {
    const char *rest = after(text, other);
    return rest && !*rest;
}

static const char *file_name(const char *path) {
    const char *name = path;
    for (; *path; path++)
        if (*path == '/') name = path + 1;
    return name;
}

/* These two end the text with a zero, and return where that is. */
static char *append_span(char *end, const char *text, size_t length) {
    while (length--) *end++ = *text++;
    *end = 0;
    return end;
}

static char *append(char *end, const char *text) { return append_span(end, text, length_of(text)); }

static size_t count_of(char *const *list) {
    size_t count = 0;
    while (list && list[count]) count++;
    return count;
}

/* What follows `prefix` in the last string that starts with it, such as the value of "NAME=". */
static const char *find(char *const *list, const char *prefix) {
    const char *found = NULL;
    for (; list && *list; list++)
        if (after(*list, prefix)) found = after(*list, prefix);
    return found;
}
