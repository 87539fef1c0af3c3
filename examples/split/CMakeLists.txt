# cmake -B build -DRELINK_SPLIT=ON && cmake --build build && build/calculator '2 * (3 + 4)'
cmake_minimum_required(VERSION 3.20)
project(calculator C)
enable_testing()

execute_process(COMMAND relink print cmake-dir OUTPUT_VARIABLE Relink_DIR OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(Relink REQUIRED)

foreach(module cli expression operand operators)
  relink_add_module(${module} src/${module}.c)
endforeach()
relink_add_program(calculator MAIN cli MODULES expression operand operators OVERRIDES ${OVERRIDES})
relink_add_test_library(calculator_tests SOURCES tests/calculator_tests.c PROGRAM calculator)
