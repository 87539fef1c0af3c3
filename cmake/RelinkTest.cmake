# Test libraries: tests with no `main`, which `relink test` loads.

# relink_add_test_library(NAME SOURCES SOURCE... [PROGRAM PROGRAM] [MODULES MODULE...] [ARGUMENTS ...])
#
# Builds libNAME.so and registers it with CTest. The code under test is MODULES, and PROGRAM's modules
# and overrides without its `main`. In the static form there are no shared modules to load, so tests
# of modules become an executable. ARGUMENTS go to `relink test`.
function(relink_add_test_library name)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "PROGRAM" "SOURCES;MODULES;ARGUMENTS")
  if(given_UNPARSED_ARGUMENTS OR NOT given_SOURCES)
    message(FATAL_ERROR "usage: relink_add_test_library(NAME SOURCES ... [PROGRAM ...] [MODULES ...])")
  endif()
  set(modules ${given_MODULES})
  set(overrides "")
  if(given_PROGRAM)
    get_property(overrides TARGET ${given_PROGRAM} PROPERTY RELINK_OVERRIDES)
    get_property(modules TARGET ${given_PROGRAM} PROPERTY RELINK_MODULES)
    list(APPEND modules ${given_MODULES})
  endif()

  if(modules AND NOT RELINK_SPLIT)
    _relink_write_source(test_main "#include <relink/test.h>\nUTEST_MAIN()\n" main)
    add_executable(${name} ${given_SOURCES} "${main}")
  else()
    add_library(${name} SHARED ${given_SOURCES})
  endif()
  target_link_libraries(${name} PRIVATE Relink::headers)

  if(modules)
    _relink_link_modules(${name} "${overrides}" ${modules})
    get_directory_property(options LINK_OPTIONS)
    string(TOUPPER "${CMAKE_BUILD_TYPE}" type)
    string(APPEND options "${CMAKE_C_FLAGS} ${CMAKE_C_FLAGS_${type}} ${CMAKE_SHARED_LINKER_FLAGS}")
    string(APPEND options "${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_${type}}")
    if(RELINK_SPLIT AND options MATCHES "-fsanitize=")
      # clang leaves a sanitizer's symbols undefined in libraries. `relink test` names any others.
      target_link_options(${name} PRIVATE "LINKER:--allow-shlib-undefined,-z,undefs")
    elseif(RELINK_SPLIT)
      target_link_options(${name} PRIVATE "LINKER:-z,defs")
    endif()
  endif()
  add_test(NAME ${name} COMMAND "${RELINK_EXECUTABLE}" test ${given_ARGUMENTS} "$<TARGET_FILE:${name}>")
endfunction()
