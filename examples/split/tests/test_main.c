/* The Makefile's static build links the tests into a program. */
#include <relink/test.h>

UTEST_MAIN()
