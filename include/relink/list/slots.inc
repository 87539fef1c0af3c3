/* Part of relink/list.h. Slots and cursors. A walk takes runs of adjacent slots, and each slot leads
 * to an entry. */

#ifdef RELINK_ELF_
typedef struct relink_slot {
    int32_t entry; /* Relative to itself, so read-only and free of dynamic relocations. */
    int32_t key;
} relink_slot;

RELINK_FAST_ uintptr_t relink_follow(const int32_t *field) {
    return RELINK_BITS_(uintptr_t, field) + RELINK_CAST_(uintptr_t, *field);
}
#define RELINK_FOLLOW_(type, field) RELINK_BITS_(type, relink_follow(&(field)))
#define RELINK_ENTRY_OF_(slot) RELINK_FOLLOW_(const void *, (slot)->entry)
#else
typedef struct relink_slot {
    const void *entry;
    int32_t key;
    uint32_t source;
} relink_slot;
#define RELINK_ENTRY_OF_(slot) ((slot)->entry)
#endif

/* A list as its reader knows it. `home` is the mechanism's handle on the reader's own module. */
typedef struct relink_list {
    const char *name;
    uint32_t size, alignment;
    const void *home, *home_end;
} relink_list;

typedef struct relink_cursor {
    const relink_slot *first, *last; /* What is left of the current run. */
    relink_list list;
    const relink_slot *module, *split; /* Where the run ends: in which module, at which slot */
    int32_t key;                       /* and with which key. */
    int is_final, is_open;
} relink_cursor;

RELINK_FAST_ relink_cursor relink_start(relink_list list) {
    relink_cursor cursor = {RELINK_NULL_, RELINK_NULL_, list, RELINK_NULL_, RELINK_NULL_, 0, 0, 1};
    return cursor;
}

RELINK_FAST_ relink_cursor relink_only_run(relink_list list, const relink_slot *first,
    const relink_slot *last) {
    relink_cursor cursor = {first, last, list, RELINK_NULL_, RELINK_NULL_, 0, 1, 1};
    return cursor;
}

RELINK_HELPER_ void relink_check_shape(const relink_list *list, uint32_t size, uint32_t alignment) {
    if (size != list->size || alignment != list->alignment) RELINK_LIST_FAIL(list->name, RELINK_OTHER_SHAPE_);
}

/* An entry described without pointers, for COFF, Mach-O and tables. Three strings follow it: the
 * list's name, the source file, and the identity of an inline entry. */
typedef struct relink_node {
    uint32_t format, size, alignment, line;
    int32_t key;
} relink_node;

#define RELINK_NODE_TEXT_(name, identity) #name "\0" RELINK_LIST_FILE "\0" identity
#define RELINK_NODE_FIELDS_(name, identity) \
    relink_node head; char text[sizeof(RELINK_NODE_TEXT_(name, identity))];
#define RELINK_NODE_VALUES_(name, key, identity) \
    {RELINK_LIST_FORMAT, sizeof(relink_type_##name), RELINK_ALIGNOF_(relink_type_##name), __LINE__, \
     RELINK_CAST_(int32_t, key)}, RELINK_NODE_TEXT_(name, identity)

/* ---- Doing something once, on first use, from any thread. ---- */

#if defined(RELINK_NOTES_) || defined(RELINK_POOL_) || defined(RELINK_CHAIN_)
enum { relink_untouched, relink_busy, relink_done };

#if defined(__GCC_ATOMIC_INT_LOCK_FREE) && __GCC_ATOMIC_INT_LOCK_FREE == 2 || defined(RELINK_NOTES_) || \
    defined(__clang__) && defined(RELINK_POOL_)
#define RELINK_LOAD_(word) __atomic_load_n(word, __ATOMIC_ACQUIRE)
#define RELINK_STORE_(word, value) __atomic_store_n(word, value, __ATOMIC_RELEASE)
#define RELINK_TRY_(word) __sync_bool_compare_and_swap(word, relink_untouched, relink_busy)
#elif defined(_MSC_VER)
RELINK_EXTERN_ long _InterlockedCompareExchange(long volatile *, long, long);
RELINK_EXTERN_ long _InterlockedExchange(long volatile *, long);
#define RELINK_LOAD_(word) _InterlockedCompareExchange(RELINK_BITS_(long *, word), 0, 0)
#define RELINK_STORE_(word, value) _InterlockedExchange(RELINK_BITS_(long *, word), value)
#define RELINK_TRY_(word) (_InterlockedCompareExchange(RELINK_BITS_(long *, word), relink_busy, 0) == 0)
#else /* No atomics, so no threads. */
#define RELINK_LOAD_(word) (*(word))
#define RELINK_STORE_(word, value) (*(word) = (value))
#define RELINK_TRY_(word) (*(word) == relink_untouched)
#endif

#if defined(RELINK_NOTES_) && __STDC_HOSTED__
extern int relink_yield(void) __asm__("sched_yield");
#else
RELINK_FAST_ void relink_yield(void) {}
#endif

/* True for the one caller that must do the work and then store `relink_done`. The others wait. */
RELINK_HELPER_ int relink_claim(uint32_t *word) {
    while (RELINK_LOAD_(word) != relink_done) {
        if (RELINK_TRY_(word)) return 1;
        relink_yield();
    }
    return 0;
}
#endif

/* ---- Ordering one module's share of a list, in the zeroed words that its entries reserve. ---- */

#if defined(RELINK_NOTES_) || defined(RELINK_POOL_)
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
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        if (child + 1 < count && before(context, heap[child], heap[child + 1])) child++;
        if (!before(context, moving, heap[child])) break;
        heap[at] = heap[child];
    }
    heap[at] = moving;
}

/* Heapsort, because qsort may allocate. */
RELINK_HELPER_ void relink_sort(uint32_t *items, size_t count, relink_comparison *before, const void *context) {
    size_t sorted = 1;
    while (sorted < count && !before(context, items[sorted], items[sorted - 1])) sorted++;
    if (sorted >= count) return;
    for (size_t i = count / 2; i > 0; i--) relink_sift(items, i - 1, count, before, context);
    for (size_t i = count - 1; i > 0; i--) {
        uint32_t top = items[0];
        items[0] = items[i];
        items[i] = top;
        relink_sift(items, 0, i, before, context);
    }
}

/* Sets `at` to the first index below `count` at which `is_before` is false. */
#define RELINK_BISECT_(at, count, is_before) \
    for (size_t low_ = 0, high_ = (count); at = low_ + (high_ - low_) / 2, low_ < high_;) \
        if (is_before) low_ = at + 1; else high_ = at
#endif
