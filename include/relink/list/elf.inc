/* ELF: each list has sections of its own, which the linker bounds with __start_ and __stop_.
 *
 * C cannot write a relative offset, and gcc ignores a section attribute in a template, so assembly
 * writes each slot. It sits in an empty function that is never called, inlined or dropped. The
 * flag `R` defeats --gc-sections. The flag `?` puts the slot in the function's COMDAT group, if it
 * has one, so that an entry in inline code is kept once. */

/* With section anchors an operand would be an anchor and an offset, not a symbol. */
#if !defined(__clang__) && (defined(__arm__) || defined(__aarch64__) || defined(__riscv) || defined(__powerpc__))
#define RELINK_NO_ANCHORS_ __attribute__((optimize("no-section-anchors")))
#else
#define RELINK_NO_ANCHORS_
#endif
#define RELINK_EMITTER_ \
    __attribute__((used, noinline, no_instrument_function)) RELINK_IN_ORDER_ RELINK_NO_ANCHORS_

#define RELINK_IN_(section, flags, body) ".pushsection " section "," flags "\n" body "\n.popsection\n"
#define RELINK_ONCE_(label, body) ".ifndef " label "\n" body ".endif\n"
#define RELINK_WEAK_(symbol) ".weak " symbol "\n.hidden " symbol "\n"
#define RELINK_DEFINE_(symbol) RELINK_WEAK_(symbol) symbol ":\n"
#define RELINK_MARKER_(symbol) \
    RELINK_IN_(".rodata.relink", "\"a\",%%progbits", RELINK_DEFINE_(symbol) ".byte 0")
#define RELINK_BOUND_(bound, name, kind) "__" bound "_relink_" #name "_" kind

/* Every file that holds or walks a list records its shape, and a walk compares them all. The COMDAT
 * group only saves space: lld ignores groups that link-time optimisation made. Operands: size, alignment. */
#define RELINK_SHAPE_NAME_(name) \
    "__relink_shape_" #name "." RELINK_TEXT_(RELINK_LIST_FORMAT) "." RELINK_NUMBER_(0) "." RELINK_NUMBER_(1)
#define RELINK_SHAPE_GROUP_(name) "%%progbits," RELINK_SHAPE_NAME_(name) ",comdat"
#define RELINK_SHAPE_RECORD_(name, flags) \
    RELINK_IN_("relink_" #name "_shape", "\"" flags "GR\"," RELINK_SHAPE_GROUP_(name), \
        ".balign 4,0\n" RELINK_DEFINE_(RELINK_SHAPE_NAME_(name)) \
        ".long " RELINK_TEXT_(RELINK_LIST_FORMAT) "," RELINK_NUMBER_(0) "," RELINK_NUMBER_(1))
#define RELINK_SHAPE_OPERANDS_(name) "i"(sizeof(relink_type_##name)), "i"(RELINK_ALIGNOF_(relink_type_##name))

RELINK_FAST_ void relink_check_shapes(const char *list, uint32_t size, uint32_t alignment,
                                      const uint32_t *shape, const uint32_t *end) {
    __asm__("" : "+r"(shape), "+r"(end));
    for (; shape != end; shape += 3) {
        if (shape[0] != RELINK_LIST_FORMAT) RELINK_LIST_FAIL(list, RELINK_OTHER_FORMAT_);
        if (shape[1] != size || shape[2] != alignment) RELINK_LIST_FAIL(list, RELINK_OTHER_SHAPE_);
    }
}

/* A weak symbol named after a hash of the source file's path, for `relink table` to refer to. */
#define RELINK_HASH_1_(i) \
    (RELINK_CAST_(unsigned char, __BASE_FILE__[sizeof __BASE_FILE__ - 1 - (i) % sizeof __BASE_FILE__]))
#define RELINK_HASH_4_(i, h) \
    (((((h) * 16777619u ^ RELINK_HASH_1_(i)) * 16777619u ^ RELINK_HASH_1_(i + 1)) * 16777619u ^ \
      RELINK_HASH_1_(i + 2)) * 16777619u ^ RELINK_HASH_1_(i + 3))
#define RELINK_HASH_16_(i, h) \
    RELINK_HASH_4_(i, RELINK_HASH_4_(i + 4, RELINK_HASH_4_(i + 8, RELINK_HASH_4_(i + 12, h))))
#if !defined(__clang__) && !defined(__OPTIMIZE__)
__attribute__((optimize("O1"))) /* Or gcc does not fold the hash. */
#endif
RELINK_UNUSED_ static RELINK_INLINE_ void relink_name_this_file(void) {
    __asm__ volatile(RELINK_ONCE_("__relink_unit_" RELINK_NUMBER_(0),
                                  RELINK_MARKER_("__relink_unit_" RELINK_NUMBER_(0)))
                     :: "i"(RELINK_HASH_16_(1,
                         RELINK_HASH_16_(17, RELINK_HASH_16_(33, RELINK_HASH_16_(49, 1u)))) >> 1));
}

/* What a file needs once is in `relink_holds_NAME`, which is compiled only if a slot names it. */
#define RELINK_DECLARE_(name) \
    __extension__ RELINK_UNUSED_ static RELINK_INLINE_ void relink_holds_##name(void) { \
        __asm__ volatile(RELINK_ROLE_(name, "holds", RELINK_HOLDS_(name)) \
                         :: RELINK_SHAPE_OPERANDS_(name), RELINK_SYMBOL_(relink_name_this_file)); \
    } \
    RELINK_DECLARE_MODULE_(name)
#define RELINK_ROLE_(name, role, more) \
    RELINK_ONCE_(RELINK_SHAPE_NAME_(name), RELINK_SHAPE_(name)) \
    RELINK_ONCE_("__relink_" role "_" #name, RELINK_MARKER_("__relink_" role "_" #name) more)

#define RELINK_DECLARE_BOUNDS_(name) \
    RELINK_BOUND_SYMBOL_(const relink_slot, relink_first_##name, RELINK_BOUND_("start", name, "slots")); \
    RELINK_BOUND_SYMBOL_(const relink_slot, relink_last_##name, RELINK_BOUND_("stop", name, "slots")); \
    RELINK_BOUND_SYMBOL_(const uint32_t, relink_shapes_##name, RELINK_BOUND_("start", name, "shape")); \
    RELINK_BOUND_SYMBOL_(const uint32_t, relink_shapes_end_##name, RELINK_BOUND_("stop", name, "shape"));
#define RELINK_WEAK_BOUNDS_(name) \
    RELINK_WEAK_(RELINK_BOUND_("start", name, "slots")) RELINK_WEAK_(RELINK_BOUND_("stop", name, "slots")) \
    RELINK_WEAK_(RELINK_BOUND_("start", name, "shape")) RELINK_WEAK_(RELINK_BOUND_("stop", name, "shape"))

/* Hidden, or an empty list would be another module's. Weak, so that a list may be empty. */
#define RELINK_BOUND_SYMBOL_(type, variable, symbol) \
    RELINK_EXTERN_ type variable[] __asm__(symbol) __attribute__((weak, visibility("hidden")))

/* Operands: entry, key, two of the mechanism's, and in C++ the function that holds the assembly. */
#define RELINK_SLOT_IN_(section, flags) \
    RELINK_IN_(section, "\"" flags "R?\",%%progbits", \
               ".balign 4,0\n.long " RELINK_OPERAND_(0) "-.," RELINK_NUMBER_(1))
#define RELINK_SLOT_OPERANDS_(name, key, id) \
    RELINK_SYMBOL_(&RELINK_VALUE_(id)), "i"(RELINK_CAST_(int32_t, key)), RELINK_MORE_OPERANDS_(key)

#ifdef __cplusplus
/* A member of an unnamed class has the linkage of its surroundings, and a name free of `id`. The
 * entry of an inline function is made hidden, so that no other module's copy can take its place,
 * and is `used`, so that it keeps a symbol of its own. */
#define RELINK_ADD_(name, key, id, identity, ...) \
    RELINK_USED_ static RELINK_CONSTANT_ relink_type_##name RELINK_VALUE_(id) = __VA_ARGS__; \
    RELINK_UNUSED_ static struct { \
        RELINK_EMITTER_ static void slot() { \
            __asm__ volatile(".hidden " RELINK_OPERAND_(0) "\n" \
                RELINK_SLOT_TEXT_(name, RELINK_IDENTITY_(identity)) \
                             :: RELINK_SLOT_OPERANDS_(name, key, id), RELINK_SYMBOL_(slot), \
                                RELINK_SYMBOL_(relink_holds_##name)); \
        } \
    } RELINK_SLOT_(id); \
    RELINK_ASSERT_(sizeof RELINK_SLOT_(id), "instantiates the class");
#else
#define RELINK_ADD_(name, key, id, identity, ...) \
    static const relink_type_##name RELINK_VALUE_(id) = __VA_ARGS__; \
    RELINK_EMITTER_ static void RELINK_SLOT_(id)(void) { \
        __asm__ volatile(RELINK_SLOT_TEXT_(name, RELINK_NO_IDENTITY_) \
                         :: RELINK_SLOT_OPERANDS_(name, key, id), RELINK_SYMBOL_(relink_holds_##name)); \
    }

/* C has no local functions, so the assembly sits in the user's. Keeping a label's address stops
 * that function from being inlined or cloned, and `.ifndef` undoes copies within it. */
#ifdef __clang__
#define RELINK_PIN_ __attribute__((used))
#else
#define RELINK_PIN_ __attribute__((unused)) /* Enough for gcc, whose LTO cannot emit the variable. */
#endif
#define RELINK_CHECK_LOCAL_KEY_(key) do { RELINK_CHECK_KEY_(key); } while (0)
#define RELINK_ADD_LOCAL_(name, key, id, identity, ...) { \
    static const relink_type_##name RELINK_VALUE_(id) = __VA_ARGS__; \
    RELINK_PIN_ static void *const RELINK_NODE_(id) = __extension__ &&RELINK_SLOT_(id); \
    RELINK_SLOT_(id): \
    __asm__ volatile(RELINK_ONCE_("\".Lrelink." RELINK_OPERAND_(0) "\"", \
                         "\".Lrelink." RELINK_OPERAND_(0) "\":\n" \
                             RELINK_SLOT_TEXT_(name, RELINK_NO_IDENTITY_)) \
                     :: RELINK_SLOT_OPERANDS_(name, key, id), RELINK_SYMBOL_(relink_holds_##name)); }
#endif
