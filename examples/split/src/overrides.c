/* In the Makefile's split build, a function defined here wins over the module that owns it. */
#include "calculator.h"
