/* A table: entries are plain external constants, and `relink table` writes their slots. */

typedef struct relink_table {
    const relink_slot *slots;
    uint32_t count, size, alignment;
} relink_table;

RELINK_HELPER_ relink_cursor relink_table_cursor(relink_list list, const relink_table *table) {
    if (table->count) relink_check_shape(&list, table->size, table->alignment);
    return relink_only_run(list, table->slots, table->slots + table->count);
}

RELINK_HELPER_ size_t relink_total(relink_list list) { return RELINK_CAST_(const relink_table *,
    list.home)->count; }
RELINK_HELPER_ relink_cursor relink_next_run(relink_cursor cursor, int backward) { return (void)backward,
    cursor; }

#define RELINK_DECLARE_(name) \
    RELINK_EXTERN_ const relink_table relink_table_##name; \
    RELINK_UNUSED_ static RELINK_INLINE_ relink_cursor relink_module_##name(void) { \
        relink_list list = {#name, sizeof(relink_type_##name), RELINK_ALIGNOF_(relink_type_##name), \
                            &relink_table_##name, RELINK_NULL_}; \
        return relink_table_cursor(list, &relink_table_##name); \
    }

/* The node refers to a name that the table defines, so that a table without this entry does not link. */
#define RELINK_TABLED_(name, key, id, identity, linkage, ...) \
    RELINK_EXTERN_ const char RELINK_JOIN_(relink_regenerate_the_table_for_, id); \
    struct RELINK_SLOT_(id) { RELINK_NODE_FIELDS_(name, identity) const char *proof; }; \
    RELINK_EXPORT_ linkage RELINK_CONSTANT_ relink_type_##name RELINK_VALUE_(id) = __VA_ARGS__; \
    RELINK_EXPORT_ linkage const struct RELINK_SLOT_(id) RELINK_NODE_(id) = { \
        RELINK_NODE_VALUES_(name, key, identity), &RELINK_JOIN_(relink_regenerate_the_table_for_, id)};
#ifdef RELINK_UNIT
#define RELINK_STRONG_
#define RELINK_ADD_(name, key, id, identity, ...) \
    RELINK_TABLED_(name, key, RELINK_JOIN_(RELINK_UNIT, RELINK_JOIN_(_, id)), "", RELINK_STRONG_, __VA_ARGS__)
#else
#define RELINK_ADD_(...) RELINK_ASSERT_(0, "RELINK_LIST_USE_TABLE needs -DRELINK_UNIT=a_name_for_this_file");
#endif
#ifdef _WIN32
#define RELINK_ADD_INLINE_(name, key, id, ...) \
    RELINK_TABLED_(name, key, name##_##id, #id, __declspec(selectany), __VA_ARGS__)
#else
#define RELINK_ADD_INLINE_(name, key, id, ...) \
    RELINK_TABLED_(name, key, name##_##id, #id, __attribute__((weak)), __VA_ARGS__)
#endif
