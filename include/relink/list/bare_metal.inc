/* Bare metal: a walk of slots in flash, which uses no RAM and calls no library.
 *
 * Slots that are in key order take one pass. Others take a pass for each key, which also finds the next key. */

typedef struct relink_cursor {
    const relink_slot *first, *last; /* What is left of this pass. */
    const relink_slot *begin, *end;
    int32_t key, next_key; /* Complemented in a backward walk, so that they always rise. */
    int is_sorted, is_open;
} relink_cursor;

RELINK_FAST_ int relink_is_sorted(const relink_slot *slot, const relink_slot *end) {
    for (; slot + 1 < end; slot++)
        if (slot[1].key < slot->key) return 0;
    return 1;
}

#define RELINK_LAST_KEY_ 0x7fffffff

RELINK_FAST_ int relink_has_more(relink_cursor *cursor, int backward) {
    for (;;) {
        for (; cursor->first != cursor->last; backward ? cursor->last-- : cursor->first++) {
            int32_t key = backward ? ~cursor->last[-1].key : cursor->first->key;
            if (cursor->is_sorted || key == cursor->key) return 1;
            if (key > cursor->key && key < cursor->next_key) cursor->next_key = key;
        }
        if (cursor->is_sorted || cursor->key == RELINK_LAST_KEY_) return 0;
        cursor->key = cursor->next_key, cursor->next_key = RELINK_LAST_KEY_;
        cursor->first = cursor->begin, cursor->last = cursor->end;
    }
}

RELINK_FAST_ size_t relink_count(relink_cursor cursor) { return RELINK_CAST_(size_t, cursor.end - cursor.begin); }

RELINK_FAST_ const void *relink_get(relink_cursor cursor, size_t index) {
    if (index >= RELINK_CAST_(size_t, cursor.end - cursor.begin)) return RELINK_NULL_;
    if (cursor.is_sorted) return RELINK_ENTRY_OF_(cursor.begin + index);
    while (relink_has_more(&cursor, 0) && index--) cursor.first++;
    return RELINK_ENTRY_OF_(cursor.first);
}

#define RELINK_HOLDS_(name) ""

/* A walker's assembly has a function of its own, because a compiler takes each line for an instruction. */
#define RELINK_DECLARE_MODULE_(name) \
    RELINK_FENCE_SYMBOL_(relink_slot, relink_begin_##name); \
    RELINK_FENCE_SYMBOL_(relink_slot, relink_end_##name); \
    RELINK_DECLARE_TABLE_(name) \
    __extension__ RELINK_UNUSED_ static RELINK_INLINE_ void relink_walks_##name(void) { \
        __asm__ volatile(RELINK_ROLE_(name, "walks", RELINK_WALKS_(name)) :: RELINK_SHAPE_OPERANDS_(name)); \
    } \
    __attribute__((always_inline, unused)) static RELINK_INLINE_ relink_cursor relink_module_##name(void) { \
        relink_cursor cursor; \
        __asm__ volatile("" :: RELINK_SYMBOL_(relink_walks_##name)); \
        RELINK_FIND_SLOTS_(name, cursor) \
        cursor.first = cursor.begin, cursor.last = cursor.end; \
        cursor.key = ~RELINK_LAST_KEY_, cursor.next_key = RELINK_LAST_KEY_, cursor.is_open = 1; \
        return cursor; \
    }

/* Not weak, or the compiler might read its address from a GOT, which start-up code seldom copies. */
#define RELINK_FENCE_SYMBOL_(type, variable) \
    RELINK_EXTERN_ const type variable[] __asm__("__" #variable) __attribute__((visibility("hidden")))

/* The empty assembly below stops the compiler from reasoning about bounds that it takes for separate arrays. */
#ifdef RELINK_LIST_USE_SORTED_SECTIONS
#define RELINK_DECLARE_TABLE_(name)
#define RELINK_FIND_SLOTS_(name, cursor) \
    cursor.begin = relink_begin_##name, cursor.end = relink_end_##name, cursor.is_sorted = 1; \
    __asm__("" : "+r"(cursor.begin), "+r"(cursor.end)); \
    if (!relink_is_sorted(cursor.begin, cursor.end)) \
        RELINK_LIST_FAIL(#name, "some of it was built without RELINK_LIST_USE_SORTED_SECTIONS");
#else
typedef struct relink_bounds {
    const relink_slot *begin, *end;
    const uint32_t *shapes, *shapes_end;
} relink_bounds;

#define RELINK_DECLARE_TABLE_(name) \
    RELINK_DECLARE_BOUNDS_(name) \
    RELINK_FENCE_SYMBOL_(uint32_t, relink_shapes_begin_##name); \
    RELINK_EXTERN_ const uint32_t relink_shapes_fence_##name[] __asm__("__relink_shapes_end_" #name) RELINK_HIDDEN_;

/* The linker's own bounds are null if the script placed the slots, and the fences then serve. They are
 * weak, so they are read from a constant table, which needs no GOT. */
#define RELINK_FIND_SLOTS_(name, cursor) { \
        static const relink_bounds table[] = { \
            {relink_first_##name, relink_last_##name, relink_shapes_##name, relink_shapes_end_##name}, \
            {relink_begin_##name, relink_end_##name, relink_shapes_begin_##name, relink_shapes_fence_##name}}; \
        const relink_bounds *bounds = table; \
        __asm__("" : "+r"(bounds)); \
        if (!bounds->begin) bounds++; \
        relink_check_shapes(#name, sizeof(relink_type_##name), RELINK_ALIGNOF_(relink_type_##name), \
                            bounds->shapes, bounds->shapes_end); \
        cursor.begin = bounds->begin, cursor.end = bounds->end; \
        cursor.is_sorted = relink_is_sorted(cursor.begin, cursor.end); \
    }
#endif
