/* The records through which a walk finds entries. */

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
