/* Part of relink/test.h: the helpers that suites for utest.h use in checks of their own. */

/* Prints to the console and to the test's entry in the XML report. */
#define UTEST_PRINTF relink_test_say

#ifdef __cplusplus
#define UTEST_CAST(type, value) static_cast<type>(value)
#define UTEST_PTR_CAST(type, value) reinterpret_cast<type>(value)
#define UTEST_C_FUNC extern "C"
#else
#define UTEST_CAST(type, value) ((type)(value))
#define UTEST_PTR_CAST(type, value) ((type)(value))
#define UTEST_C_FUNC
#endif

#if defined(__cplusplus) && !defined(RELINK_TEST_CXX98_)
#define UTEST_NULL nullptr
#else
#define UTEST_NULL NULL
#endif

typedef int64_t utest_int64_t;
typedef uint64_t utest_uint64_t;
typedef uint32_t utest_uint32_t;
#define UTEST_PRId64 PRId64
#define UTEST_PRIu64 PRIu64

/* Suites put these around their own checks. The spelling is utest.h's. */
#define UTEST_SURPRESS_WARNING_BEGIN RELINK_TEST_QUIET_
#define UTEST_SURPRESS_WARNING_END RELINK_TEST_LOUD_
