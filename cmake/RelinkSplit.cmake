# Programs made of modules, built as one executable or as a shell over shared libraries.
#
# A module is an object library, so the static form has no archives to put in order and loses no
# registration. In the split form no module is linked to another. Only the shell names them all: that
# allows cycles, and makes its link the one that finds undefined symbols.

option(RELINK_SPLIT "Build each module as a shared library, so that an edit relinks only that" OFF)

# relink_add_module(NAME SOURCE...)
#
# NAME is an object library, for the usual target_*() commands. NAME.shared builds libNAME.so.
function(relink_add_module name)
  add_library(${name} OBJECT ${ARGN})
  set_target_properties(${name} PROPERTIES RELINK_MODULE TRUE)
  target_link_libraries(${name} PUBLIC Relink::headers)
  if(NOT RELINK_SPLIT)
    return()
  endif()
  # Symbols that a static build may hide still have to reach the other modules.
  set_target_properties(${name} PROPERTIES
    POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET default CXX_VISIBILITY_PRESET default)
  # Unlike gcc, clang inlines exported functions within a file, out of an override's reach.
  target_compile_options(${name} PRIVATE
    "$<$<OR:$<COMPILE_LANG_AND_ID:C,Clang>,$<COMPILE_LANG_AND_ID:CXX,Clang>>:-fsemantic-interposition>")
  set(interface "${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${name}-$<CONFIG>.interface")
  add_library(${name}.shared SHARED)
  set_target_properties(${name}.shared PROPERTIES OUTPUT_NAME ${name} RELINK_INTERFACE "${interface}")
  target_link_libraries(${name}.shared PUBLIC ${name})
  # Packagers' flags often forbid undefined symbols in libraries.
  target_link_options(${name}.shared PRIVATE "LINKER:-z,undefs")
  add_custom_command(TARGET ${name}.shared POST_BUILD BYPRODUCTS "${interface}" VERBATIM
    COMMAND sh "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/interface.sh"
      "$<TARGET_FILE:${name}.shared>" "${interface}" "${CMAKE_NM}")
endfunction()

# relink_add_program(NAME MAIN MODULE [MODULES MODULE...] [OVERRIDES SOURCE...])
#
# NAME is an executable in both forms. MAIN is the module that defines `main`.
function(relink_add_program name)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "MAIN" "MODULES;OVERRIDES")
  if(given_UNPARSED_ARGUMENTS OR NOT given_MAIN)
    message(FATAL_ERROR "usage: relink_add_program(NAME MAIN MODULE [MODULES ...] [OVERRIDES ...])")
  endif()
  _relink_write_source(empty "typedef int relink_empty;\n" empty)
  add_executable(${name} "${empty}")

  set(overrides "")
  if(RELINK_SPLIT OR given_OVERRIDES)
    set(overrides ${name}_overrides)
    relink_add_module(${overrides} "${empty}")
  endif()
  if(given_OVERRIDES)
    set_target_properties(${overrides} PROPERTIES SOURCES "${given_OVERRIDES}")
    target_link_libraries(${overrides} PRIVATE ${given_MAIN} ${given_MODULES})
  endif()
  set_target_properties(${name} PROPERTIES RELINK_MODULES "${given_MODULES}" RELINK_OVERRIDES "${overrides}")
  _relink_link_modules(${name} "${overrides}" ${given_MAIN} ${given_MODULES})

  if(RELINK_SPLIT AND given_OVERRIDES AND NOT CMAKE_CROSSCOMPILING)
    set(library "$<TARGET_FILE:${overrides}.shared>")
    set_property(TARGET ${name} APPEND PROPERTY LINK_DEPENDS "${library}")
    add_custom_command(TARGET ${name} POST_BUILD VERBATIM
      COMMAND "${RELINK_EXECUTABLE}" run --no-run --override "${library}" "$<TARGET_FILE:${name}>")
  endif()
endfunction()

# Links `target` to the modules that follow, with the module `overrides`, if any, winning over them.
function(_relink_link_modules target overrides)
  set(modules ${ARGN})
  list(REMOVE_DUPLICATES modules)
  foreach(module IN LISTS modules)
    set(is_module FALSE)
    if(TARGET ${module})
      get_target_property(is_module ${module} RELINK_MODULE)
    endif()
    if(NOT is_module)
      message(FATAL_ERROR "${target}: ${module} is not a module. Call relink_add_module(${module}) first.")
    endif()
  endforeach()

  if(NOT RELINK_SPLIT)
    target_link_libraries(${target} PRIVATE ${modules})
    if(overrides)
      set(objects "$<TARGET_OBJECTS:${overrides}>")
      target_link_options(${target} PRIVATE "-Wl,--override=$<JOIN:${objects},$<COMMA>--override=>")
      set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS "${objects}")
      add_dependencies(${target} ${overrides})
    endif()
    return()
  endif()

  # --as-needed would drop the empty override library, and any module that only adds to lists.
  target_link_options(${target} PRIVATE "LINKER:--no-as-needed,--no-allow-shlib-undefined")
  set_target_properties(${target} PROPERTIES LINK_DEPENDS_NO_SHARED ON BUILD_RPATH_USE_ORIGIN ON)
  foreach(module IN LISTS overrides modules)
    target_link_libraries(${target} PRIVATE ${module}.shared)
    get_target_property(interface ${module}.shared RELINK_INTERFACE)
    set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS "${interface}")
  endforeach()
endfunction()

# Writes a source file, as C++ if the project has any: its target then links with the C++ library.
function(_relink_write_source stem text result)
  set(path "${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/relink_${stem}.c")
  if(CMAKE_CXX_COMPILER_LOADED)
    string(APPEND path "c")
  endif()
  file(CONFIGURE OUTPUT "${path}" CONTENT "${text}")
  set(${result} "${path}" PARENT_SCOPE)
endfunction()
