/* ELF on bare metal: slots alone, in flash. No RAM is used, so a walk finds key order by scanning.
 *
 * A script that does not mention the slots leaves the linker to place and bound them. One that
 * says KEEP(*(SORT_BY_NAME(relink_*))) sorts them between empty sections of the walker's. */

#define RELINK_HOLDS_(name) ""
#define RELINK_FENCE_(name, section, symbol) \
    RELINK_IN_("\"relink_" #name "_" section "\"", "\"a\",%%progbits", ".balign 4\n" \
        RELINK_DEFINE_(symbol #name))
#define RELINK_WALKS_(name) \
    RELINK_FENCE_(name, "slotr~", "__relink_begin_") RELINK_FENCE_(name, "slots.", "__relink_end_") \
    RELINK_FENCE_(name, "shapd~", "__relink_shapes_begin_") \
        RELINK_FENCE_(name, "shape.", "__relink_shapes_end_")
#define RELINK_EXTRAS_(name, identity) ""
#define RELINK_FILE_OPERAND_ "i"(0)

#define RELINK_DECLARE_MODULE_(name) \
    RELINK_BOUND_SYMBOL_(const relink_slot, relink_begin_##name, "__relink_begin_" #name); \
    RELINK_BOUND_SYMBOL_(const relink_slot, relink_end_##name, "__relink_end_" #name); \
    RELINK_BOUND_SYMBOL_(const uint32_t, relink_before_shapes_##name, "__relink_shapes_begin_" #name); \
    RELINK_BOUND_SYMBOL_(const uint32_t, relink_after_shapes_##name, "__relink_shapes_end_" #name); \
    RELINK_UNUSED_ static RELINK_INLINE_ relink_cursor relink_module_##name(void) { \
        relink_list list = relink_list_##name(); \
        if (relink_shapes_##name) relink_check_shapes(&list, relink_shapes_##name, relink_shapes_end_##name); \
        else relink_check_shapes(&list, relink_before_shapes_##name, relink_after_shapes_##name); \
        if (!list.home) list.home = relink_begin_##name, list.home_end = relink_end_##name; \
        __asm__("" : "+r"(list.home), "+r"(list.home_end)); \
        return relink_start(list); \
    }

RELINK_HELPER_ size_t relink_total(relink_list list) { return relink_own_count(list); }

RELINK_HELPER_ relink_cursor relink_next_run(relink_cursor cursor, int backward) {
    const relink_slot *first = RELINK_CAST_(const relink_slot *, cursor.list.home), *best = RELINK_NULL_;
    const relink_slot *last = RELINK_CAST_(const relink_slot *, cursor.list.home_end);
    const relink_slot *slot;
    int is_sorted = 1;
    for (slot = first; slot != last; slot++) {
        if (slot != first && slot->key < slot[-1].key) is_sorted = 0;
        int is_later = slot->key != cursor.key ? slot->key > cursor.key : cursor.split && slot >= cursor.split;
        if (cursor.split && is_later == backward) continue;
        if (!best || (slot->key >= best->key) == backward) best = slot;
    }
    if (is_sorted) return relink_only_run(cursor.list, first, last);
    if (!best) return relink_only_run(cursor.list, last, last);
    cursor.first = best, cursor.last = best + 1, cursor.key = best->key;
    while (backward && cursor.first != first && cursor.first[-1].key == cursor.key) cursor.first--;
    while (!backward && cursor.last != last && cursor.last->key == cursor.key) cursor.last++;
    cursor.split = backward ? cursor.first : cursor.last;
    return cursor;
}
