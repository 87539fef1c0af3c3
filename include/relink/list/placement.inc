/* Bare metal: where the linker puts a list's sections, and what fails the link if that is wrong.
 *
 * A script that does not mention the sections leaves the linker to place and bound them. One that says
 * KEEP(*(SORT_BY_NAME(relink_*))) sorts the slots between two empty sections of the walker's, the fences.
 *
 * An object cannot hold an ASSERT, but a linker does refuse a relocation that is out of range. So each
 * check is a word that nothing reads, whose addend puts the end of the range at the limit. The linker's
 * message has the name of the symbol, which says what is wrong. */

/* If a script has no `.rodata`, GNU ld puts read-only data after the last read-only section, which may be
 * a chip's fuses, but code after `.text`. So for gcc the sections are marked as code. Not for clang,
 * because lld puts code after the last section of code, which may be in RAM. */
#if !defined(__clang__) && (defined(__arm__) || defined(__aarch64__) || defined(__riscv))
#define RELINK_FLAGS_ "ax"
#else
#define RELINK_FLAGS_ "a"
#endif

#if defined(__arm__)
#define RELINK_LIMIT_(symbol, addend) ".reloc .,R_ARM_PREL31," symbol "\n.long (" addend ")&0x7fffffff\n"
#define RELINK_RANGE_OF_LIMIT_ "0x40000000"
#elif defined(__aarch64__)
#define RELINK_LIMIT_(symbol, addend) ".reloc .,R_AARCH64_ADR_PREL_LO21," symbol "+(" addend ")\n.long 0\n"
#define RELINK_RANGE_OF_LIMIT_ "0x100000"
#elif defined(__riscv)
#define RELINK_LIMIT_(symbol, addend) ".reloc .,R_RISCV_JAL," symbol "+(" addend ")\n.long 0\n"
#define RELINK_RANGE_OF_LIMIT_ "0x100000"
#elif defined(__x86_64__)
#define RELINK_LIMIT_(symbol, addend) ".reloc .,R_X86_64_PC32," symbol "+(" addend ")\n.long 0\n"
#define RELINK_RANGE_OF_LIMIT_ "0x80000000"
#else
#define RELINK_LIMIT_(symbol, addend) ""
#endif

/* Each fails the link unless `symbol` lies at least, or at most, `distance` bytes after the check. */
#define RELINK_AT_LEAST_(symbol, distance) RELINK_LIMIT_(symbol, "-" RELINK_RANGE_OF_LIMIT_ "-" distance)
#define RELINK_AT_MOST_(symbol, distance) RELINK_LIMIT_(symbol, RELINK_RANGE_OF_LIMIT_ "-2-" distance)

/* Slots that the linker put far from the read-only data have gone to another memory. Far is 4 MiB. If the
 * script placed them, their `__start_` is undefined, and Arm's relocations then pass. RISC-V's do not, so
 * there the check runs the other way, and reaches 1 MiB. */
#define RELINK_NEAR_(name) "__relink_script_must_place_or_keep_near_rodata_" #name
#define RELINK_START_(name) RELINK_BOUND_("start", name, "slots")
#if defined(__arm__)
#define RELINK_CHECK_FROM_RODATA_(name) \
    RELINK_WEAK_(RELINK_START_(name)) \
    RELINK_AT_LEAST_(RELINK_START_(name), "(-0x400000)") RELINK_AT_MOST_(RELINK_START_(name), "0x400000")
#elif defined(__aarch64__)
#define RELINK_CHECK_FROM_RODATA_(name) \
    RELINK_WEAK_(RELINK_START_(name)) \
    ".reloc .,R_AARCH64_MOVW_PREL_G1," RELINK_START_(name) "-0xffc00000\n.long 0\n" \
    ".reloc .,R_AARCH64_MOVW_PREL_G1," RELINK_START_(name) "+0xffc00000\n.long 0\n"
#else
#define RELINK_CHECK_FROM_RODATA_(name) ".long 0"
#endif
#ifdef __riscv
#define RELINK_CHECK_FROM_SLOTS_(name) RELINK_LIMIT_(RELINK_NEAR_(name), "0")
#else
#define RELINK_CHECK_FROM_SLOTS_(name) ""
#endif

#define RELINK_SECTION_(name, suffix) "\"relink_" #name "_" suffix "\""
#define RELINK_FENCE_(name, suffix, symbol) \
    RELINK_IN_(RELINK_SECTION_(name, suffix), "\"" RELINK_FLAGS_ "\",%%progbits", \
               ".balign 4,0\n" RELINK_DEFINE_(symbol #name))
#define RELINK_SLOT_FENCES_(name) \
    RELINK_FENCE_(name, "slotr~", "__relink_begin_") RELINK_FENCE_(name, "slots.", "__relink_end_")

/* A label among the slots must lie between two checks, whose names sort just outside the fences.
 * The object has the label last, so a script that keeps the order of the input fails. */
#define RELINK_SORTED_(name) "__relink_script_must_SORT_BY_NAME_all_sections_of_" #name
#define RELINK_IN_GROUP_(name, suffix, group, body) \
    RELINK_IN_(RELINK_SECTION_(name, suffix), "\"" RELINK_FLAGS_ "GR\"," group, ".balign 4,0\n" body)
#define RELINK_CHECK_ORDER_(name, group, more) \
    RELINK_IN_GROUP_(name, "slots.check", group, RELINK_AT_MOST_(RELINK_SORTED_(name), "0")) \
    RELINK_IN_GROUP_(name, "slotr.check", group, RELINK_AT_LEAST_(RELINK_SORTED_(name), "0") more) \
    RELINK_IN_GROUP_(name, "slots", group, RELINK_DEFINE_(RELINK_SORTED_(name)))

#ifndef RELINK_LIST_USE_SORTED_SECTIONS
/* A linker places unmentioned sections in the order in which it first meets their names. These empty
 * ones come before a file's slots and checks, and so let that placement pass. */
#define RELINK_FIRST_MENTION_(name) \
    RELINK_IN_(RELINK_SECTION_(name, "slotr.check"), "\"" RELINK_FLAGS_ "R\",%%progbits", "") \
    RELINK_IN_(RELINK_SECTION_(name, "slots"), "\"" RELINK_FLAGS_ "R\",%%progbits", ".balign 4,0")

/* The checks are in the shape's group. An object from Rust or Relink 0.1 has that group without them, and if
 * it comes first it decides the sections' order, so the checks must then be dropped. */
#define RELINK_SHAPE_(name) \
    RELINK_IN_(".rodata." RELINK_NEAR_(name), "\"aGR\"," RELINK_SHAPE_GROUP_(name), \
               ".balign 4\n" RELINK_DEFINE_(RELINK_NEAR_(name)) RELINK_CHECK_FROM_RODATA_(name)) \
    RELINK_FIRST_MENTION_(name) \
    RELINK_CHECK_ORDER_(name, RELINK_SHAPE_GROUP_(name), RELINK_CHECK_FROM_SLOTS_(name)) \
    RELINK_SHAPE_RECORD_(name, RELINK_FLAGS_)

/* A walker checks the sorting once more, in a way that holds whichever object comes first. */
#define RELINK_WALKER_GROUP_(name) "%%progbits," RELINK_SORTED_(name) ".walker,comdat"
#define RELINK_WALKS_(name) \
    RELINK_IN_GROUP_(name, "slots.check", RELINK_WALKER_GROUP_(name), \
                     RELINK_AT_MOST_(RELINK_SORTED_(name) ".walker", "0")) \
    RELINK_IN_GROUP_(name, "slotr.check", RELINK_WALKER_GROUP_(name), RELINK_DEFINE_(RELINK_SORTED_(name) ".walker")) \
    RELINK_WEAK_BOUNDS_(name) RELINK_SLOT_FENCES_(name) \
    RELINK_FENCE_(name, "shapd~", "__relink_shapes_begin_") RELINK_FENCE_(name, "shape.", "__relink_shapes_end_")
#define RELINK_SLOT_TEXT_(name, identity) \
    RELINK_FIRST_MENTION_(name) RELINK_SLOT_IN_(RELINK_SECTION_(name, "slots"), RELINK_FLAGS_)
#define RELINK_MORE_OPERANDS_(key) "i"(0), "i"(0)

#else
/* A slot's section is named after its key, in twelve digits, so the script's sort orders the list.
 * Linkers accept two definitions of an absolute symbol only if they are equal, which checks the shape. */
#define RELINK_SAME_SHAPE_(name) "__relink_entries_must_have_one_size_and_alignment_in_" #name
#define RELINK_SHAPE_(name) \
    RELINK_IN_(RELINK_SECTION_(name, "shape"), "\"" RELINK_FLAGS_ "R\",%%progbits", \
               RELINK_DEFINE_(RELINK_SHAPE_NAME_(name))) \
    ".globl " RELINK_SAME_SHAPE_(name) "\n.hidden " RELINK_SAME_SHAPE_(name) "\n" \
    ".set " RELINK_SAME_SHAPE_(name) ",2*" RELINK_NUMBER_(0) "+" RELINK_NUMBER_(1) "\n" \
    RELINK_CHECK_ORDER_(name, "%%progbits," RELINK_SORTED_(name) ",comdat", "")
#define RELINK_WALKS_(name) RELINK_SLOT_FENCES_(name)
#define RELINK_SLOT_TEXT_(name, identity) \
    ".if " RELINK_NUMBER_(1) "<0\n" \
    RELINK_SLOT_IN_(RELINK_SECTION_(name, "slotr~" RELINK_NUMBER_(2) RELINK_NUMBER_(3)), RELINK_FLAGS_) \
    ".elseif " RELINK_NUMBER_(1) "\n" \
    RELINK_SLOT_IN_(RELINK_SECTION_(name, "slots-" RELINK_NUMBER_(2) RELINK_NUMBER_(3)), RELINK_FLAGS_) \
    ".else\n" RELINK_SLOT_IN_(RELINK_SECTION_(name, "slots"), RELINK_FLAGS_) ".endif\n"
#define RELINK_MORE_OPERANDS_(key) \
    "i"(100000 + (RELINK_CAST_(uint32_t, key) >> 16)), "i"(100000 + (RELINK_CAST_(uint32_t, key) & 0xffff))
#endif
