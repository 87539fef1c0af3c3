/* Ordering one module's share of a list, in the zeroed words that its entries reserve. */

typedef struct relink_state {
    uint32_t order, identities; /* For `relink_claim`. */
    uint32_t indexed, inline_count;
} relink_state;

typedef struct relink_part {
    const relink_slot *first, *last; /* In key order. */
    const void *source;
    relink_state *state;
} relink_part;

typedef void relink_visitor(void *context, const relink_part *part);
typedef int relink_comparison(const void *context, uint32_t a, uint32_t b);

RELINK_HELPER_ int relink_compare_text(const char *a, const char *b) {
    while (*a && *a == *b) a++, b++;
    return RELINK_CAST_(unsigned char, *a) - RELINK_CAST_(unsigned char, *b);
}

RELINK_HELPER_ void relink_sift(uint32_t *heap, size_t at, size_t count, relink_comparison *before,
                                const void *context) {
    uint32_t moving = heap[at];
    size_t child;
    for (; (child = 2 * at + 1) < count; at = child) {
        if (child + 1 < count && before(context, heap[child], heap[child + 1])) child++;
        if (!before(context, moving, heap[child])) break;
        heap[at] = heap[child];
    }
    heap[at] = moving;
}

/* Heapsort, because qsort may allocate. */
RELINK_HELPER_ void relink_sort(uint32_t *items, size_t count, relink_comparison *before, const void *context) {
    size_t sorted = 1, i;
    while (sorted < count && !before(context, items[sorted], items[sorted - 1])) sorted++;
    if (sorted >= count) return;
    for (i = count / 2; i > 0; i--) relink_sift(items, i - 1, count, before, context);
    for (i = count - 1; i > 0; i--) {
        uint32_t top = items[0];
        items[0] = items[i];
        items[i] = top;
        relink_sift(items, 0, i, before, context);
    }
}

/* Sets `at` to the first index below `count` at which `is_before` is false. */
#define RELINK_BISECT_(at, count, is_before) \
    do { \
        size_t low_ = 0, high_ = (count); \
        while (at = low_ + (high_ - low_) / 2, low_ < high_) \
            if (is_before) low_ = at + 1; else high_ = at; \
    } while (0)
