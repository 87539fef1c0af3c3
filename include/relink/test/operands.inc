/* Part of relink/test.h: how each language takes a check's operands, compares them and shows them.
 *
 * Each defines RELINK_TEST_COMPARE_, RELINK_TEST_STRINGS_, RELINK_TEST_MEMORY_ and RELINK_TEST_NEAR_. */

/* Compares at most `limit` bytes, and reads no more. A null pointer equals only another. */
RELINK_TEST_FUNCTION_ int relink_test_strings_fail(int *result, const char *check, int want_equal,
                                                   const char *left, const char *right, size_t limit) {
    size_t left_size = 0, right_size = 0;
    while (left && left_size < limit && left[left_size]) left_size++;
    while (right && right_size < limit && right[right_size]) right_size++;
    int equal = left && right ? left_size == right_size && !memcmp(left, right, left_size) : left == right;
    if (equal == want_equal) return 0;
    relink_test_fail(result, check);
    relink_test_show(" left", relink_test_text, left, left_size);
    relink_test_show("right", relink_test_text, right, right_size);
    return 1;
}

/* Shows the bytes from the first that differs. */
RELINK_TEST_FUNCTION_ int relink_test_memory_fails(int *result, const char *check, const void *left, const void *right,
                                                   size_t size) {
    const char *left_bytes = (const char *)left, *right_bytes = (const char *)right;
    size_t same = 0;
    while (left && right && same < size && left_bytes[same] == right_bytes[same]) same++;
    if (same == size || left == right) return 0;
    relink_test_fail_values(result, check, relink_test_object, same ? left_bytes + same : left,
                            same ? right_bytes + same : right, size - same);
    relink_test_say("  offset: %lu\n", (unsigned long)same);
    return 1;
}

/* A NaN is near nothing, and an infinity is near itself. */
RELINK_TEST_FUNCTION_ int relink_test_near_fails(int *result, const char *check, double left, double right,
                                                 double epsilon) {
    if (left == right || (left > right ? left - right : right - left) <= epsilon) return 0;
    relink_test_fail_values(result, check, relink_test_floating, &left, &right, sizeof left);
    relink_test_show("epsilon", relink_test_floating, &epsilon, sizeof epsilon);
    return 1;
}

#ifdef __cplusplus
namespace {
namespace relink_test_check {

template <class T> struct is_object { static const bool value = __is_class(T) || __is_union(T); };
template <class T> struct is_object<T &> : is_object<T> {};
template <bool> struct only_if {};
template <> struct only_if<true> { typedef int type; };
template <class T> T &lvalue();

template <class T, bool = __is_enum(T)> struct kind {
    static const int value = is_object<T>::value ? relink_test_object : relink_test_bits;
};
template <class T> struct kind<T, true> : kind<__underlying_type(T)> {};
#define RELINK_TEST_KIND_(type, name)                                                              \
    template <> struct kind<type> { static const int value = name; };
#define RELINK_TEST_KINDS_(type)                                                                   \
    RELINK_TEST_KIND_(signed type, relink_test_signed) RELINK_TEST_KIND_(unsigned type, relink_test_unsigned)
RELINK_TEST_KINDS_(char)
RELINK_TEST_KINDS_(short)
RELINK_TEST_KINDS_(int)
RELINK_TEST_KINDS_(long)
RELINK_TEST_KINDS_(long long)
RELINK_TEST_KIND_(bool, relink_test_unsigned)
RELINK_TEST_KIND_(char, '\xff' < 0 ? relink_test_signed : relink_test_unsigned)
RELINK_TEST_KIND_(float, relink_test_floating)
RELINK_TEST_KIND_(double, relink_test_floating)
RELINK_TEST_KIND_(long double, relink_test_floating)

}
}

/* Prints a value. A suite may add overloads for its own types, in those types' namespaces. */
template <class T> static void utest_type_printer(const T &value) {
    relink_test_print(relink_test_check::kind<T>::value, (const void *)&reinterpret_cast<const volatile char &>(value), sizeof value);
}

namespace {
namespace relink_test_check {

/* The last argument is 0: overloads that take it as an int are preferred. */
RELINK_TEST_FUNCTION_ int show_text(const char *label, const char *text, size_t size) {
    relink_test_show(label, relink_test_text, size ? text : "", size);
    return 0;
}
template <class T>
void show(const char *label, const T &text,
          typename only_if<sizeof(show_text(0, lvalue<const T>().data(), lvalue<const T>().size())) != 0>::type) {
    show_text(label, text.data(), text.size());
}
template <size_t size> void show(const char *label, const char (&text)[size], int) {
    show_text(label, text, text[size - 1] ? size : size - 1);
}
template <class T> void show(const char *label, const T &value, long) {
    relink_test_say("  %s: ", label);
    utest_type_printer(value);
    relink_test_say("\n");
}
template <class L, class R> bool fail(int *result, const char *check, const L &left, const R &right) {
    relink_test_fail(result, check);
    show(" left", left, 0);
    show("right", right, 0);
    return true;
}

#ifdef RELINK_TEST_CXX98_
/* The type of a variable that can hold an operand. An enum with no name cannot be a template's argument. */
template <class T> T copy_of(T);
long long copy_of(...);
#else
/* A check is one constructor call. That is little to compile, the braces fix the order of the
 * operands, and temporaries live until the check is done.
 *
 * Scalars go by value, so that bit-fields and static members with no definition work. Objects go by
 * reference, so that they need not be copyable. NULL and 0 would be deduced as integers, which no
 * pointer compares with: then the overloads for nullptr are all that is left. */
#define RELINK_TEST_COMPARISON_(name, op)                                                          \
    struct name {                                                                                  \
        bool failed;                                                                               \
        template <class L, class R, typename only_if<!is_object<L>::value && !is_object<R>::value>::type = 0, \
                  class = decltype(lvalue<L>() op lvalue<R>())>                                    \
        name(int *result, const char *check, L left, R right)                                      \
            : failed(!(left op right) && fail(result, check, left, right)) {}                      \
        template <class L, class R, typename only_if<is_object<L>::value || is_object<R>::value>::type = 0, \
                  class = decltype(lvalue<L>() op lvalue<R>())>                                    \
        name(int *result, const char *check, L &&left, R &&right)                                  \
            : failed(!(left op right) && fail(result, check, left, right)) {}                      \
        template <class L, class = decltype(lvalue<const L>() op nullptr)>                         \
        name(int *result, const char *check, const L &left, decltype(nullptr))                     \
            : failed(!(left op nullptr) && fail(result, check, left, (void *)0)) {}                \
        template <class R, class = decltype(nullptr op lvalue<const R>())>                         \
        name(int *result, const char *check, decltype(nullptr), const R &right)                    \
            : failed(!(nullptr op right) && fail(result, check, (void *)0, right)) {}              \
        name(int *result, const char *check, decltype(nullptr), decltype(nullptr))                 \
            : failed(!(0 op 0) && fail(result, check, (void *)0, (void *)0)) {}                    \
    };
RELINK_TEST_COMPARISON_(eq, ==)
RELINK_TEST_COMPARISON_(ne, !=)
RELINK_TEST_COMPARISON_(lt, <)
RELINK_TEST_COMPARISON_(le, <=)
RELINK_TEST_COMPARISON_(gt, >)
RELINK_TEST_COMPARISON_(ge, >=)

struct strings {
    bool failed;
    template <class Size>
    strings(int *result, const char *check, int want_equal, const char *left, const char *right, Size limit)
        : failed(relink_test_strings_fail(result, check, want_equal, left, right, (size_t)limit)) {}
};

struct memory {
    bool failed;
    template <class Size>
    memory(int *result, const char *check, const void *left, const void *right, Size size)
        : failed(relink_test_memory_fails(result, check, left, right, (size_t)size)) {}
};

struct closeness {
    bool failed;
    template <class L, class R, class E>
    closeness(int *result, const char *check, L left, R right, E epsilon)
        : failed(relink_test_near_fails(result, check, (double)left, (double)right, (double)epsilon)) {}
};
#endif

}
}
#endif

#if defined(__cplusplus) && !defined(RELINK_TEST_CXX98_)

#define RELINK_TEST_CHECK_(otherwise, type, ...)                                                   \
    RELINK_TEST_QUIET_ do {                                                                        \
        if (::relink_test_check::type{utest_result, __VA_ARGS__}.failed) { otherwise; }            \
    } while (0) RELINK_TEST_LOUD_
#define RELINK_TEST_COMPARE_(name, op, x, y, check, otherwise)                                     \
    RELINK_TEST_CHECK_(otherwise, name, RELINK_TEST_AT_(check), x, y)
#define RELINK_TEST_STRINGS_(equal, x, y, limit, check, otherwise)                                 \
    RELINK_TEST_CHECK_(otherwise, strings, RELINK_TEST_AT_(check), equal, x, y, limit)
#define RELINK_TEST_MEMORY_(x, y, size, check, otherwise)                                          \
    RELINK_TEST_CHECK_(otherwise, memory, RELINK_TEST_AT_(check), x, y, size)
#define RELINK_TEST_NEAR_(x, y, epsilon, check, otherwise)                                         \
    RELINK_TEST_CHECK_(otherwise, closeness, RELINK_TEST_AT_(check), x, y, epsilon)

#else

#ifdef RELINK_TEST_CXX98_
#define RELINK_TEST_TYPE_(value) __typeof__(::relink_test_check::copy_of(value))
#define RELINK_TEST_FAIL_(check, left, right) ::relink_test_check::fail(utest_result, check, left, right)
#else
#define RELINK_TEST_TYPE_(value) __typeof__(value)
#define RELINK_TEST_FAIL_(check, left, right)                                                      \
    relink_test_fail_values(utest_result, check, RELINK_TEST_KIND_(left), &left, &right, sizeof left)

/* Pointers and the widest integers are shown in hexadecimal. */
#define RELINK_TEST_KIND_(value)                                                                   \
    _Generic(value, int: relink_test_signed, long: relink_test_signed, long long: relink_test_signed, \
             unsigned: relink_test_unsigned, unsigned long: relink_test_unsigned,                  \
             unsigned long long: relink_test_unsigned, float: relink_test_floating,                \
             double: relink_test_floating, long double: relink_test_floating, default: relink_test_bits)

#define utest_type_printer(value)                                                                  \
    RELINK_TEST_QUIET_ do {                                                                        \
        __typeof__(1 ? (value) : (value)) utest_value_ = (value);                                  \
        relink_test_print(RELINK_TEST_KIND_(utest_value_), &utest_value_, sizeof utest_value_);    \
    } while (0) RELINK_TEST_LOUD_
#endif

/* `?:` converts its operands as a comparison does, null pointer constants and bit-fields included. */
#define RELINK_TEST_COMPARE_(name, op, x, y, check, otherwise)                                     \
    RELINK_TEST_QUIET_ do {                                                                        \
        RELINK_TEST_TYPE_(1 ? x : y) utest_left_ = x, utest_right_ = y;                            \
        if (!(utest_left_ op utest_right_)) {                                                      \
            RELINK_TEST_FAIL_(RELINK_TEST_AT_(check), utest_left_, utest_right_);                  \
            otherwise;                                                                             \
        }                                                                                          \
    } while (0) RELINK_TEST_LOUD_

/* One expression, so that the temporaries that the operands point into live until the check is done. */
#define RELINK_TEST_POINTERS_(type, x, y, fails, otherwise)                                        \
    RELINK_TEST_QUIET_ do {                                                                        \
        const type *utest_left_, *utest_right_;                                                    \
        if ((void)(utest_left_ = x), (void)(utest_right_ = y), fails) { otherwise; }               \
    } while (0) RELINK_TEST_LOUD_
#define RELINK_TEST_STRINGS_(equal, x, y, limit, check, otherwise)                                 \
    RELINK_TEST_POINTERS_(char, x, y, relink_test_strings_fail(utest_result, RELINK_TEST_AT_(check), equal, \
                                                               utest_left_, utest_right_, (size_t)limit), otherwise)
#define RELINK_TEST_MEMORY_(x, y, size, check, otherwise)                                          \
    RELINK_TEST_POINTERS_(void, x, y, relink_test_memory_fails(utest_result, RELINK_TEST_AT_(check), \
                                                               utest_left_, utest_right_, (size_t)size), otherwise)
#define RELINK_TEST_NEAR_(x, y, epsilon, check, otherwise)                                         \
    RELINK_TEST_QUIET_ do {                                                                        \
        double utest_left_ = (double)x, utest_right_ = (double)y;                                  \
        if (relink_test_near_fails(utest_result, RELINK_TEST_AT_(check), utest_left_, utest_right_, \
                                   (double)epsilon)) { otherwise; }                                \
    } while (0) RELINK_TEST_LOUD_

#endif
