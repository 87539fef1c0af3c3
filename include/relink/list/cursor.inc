/* A walk that takes runs of adjacent slots from the mechanism. Bare metal has a smaller one. */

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

/* Each mechanism defines these two. */
RELINK_HELPER_ relink_cursor relink_next_run(relink_cursor cursor, int backward);
RELINK_HELPER_ size_t relink_total(relink_list list);

RELINK_FAST_ int relink_has_more(relink_cursor *cursor, int backward) {
    if (RELINK_LIKELY_(cursor->first != cursor->last)) return 1;
    if (cursor->is_final) return 0;
    *cursor = relink_next_run(*cursor, backward);
    return cursor->first != cursor->last;
}

RELINK_FAST_ size_t relink_count(relink_cursor cursor) {
    return cursor.is_final ? RELINK_CAST_(size_t, cursor.last - cursor.first) : relink_total(cursor.list);
}

RELINK_FAST_ const void *relink_get(relink_cursor cursor, size_t index) {
    for (; relink_has_more(&cursor, 0); cursor.first = cursor.last) {
        size_t length = RELINK_CAST_(size_t, cursor.last - cursor.first);
        if (index < length) return RELINK_ENTRY_OF_(cursor.first + index);
        index -= length;
    }
    return RELINK_NULL_;
}
