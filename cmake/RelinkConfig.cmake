# What `find_package(Relink)` loads. docs/cmake.md is the manual.
#
#   RELINK_EXECUTABLE          the relink command
#   Relink::headers            relink/list.h and relink/test.h
#   relink_use_linker()        link with Relink
#   relink_add_module(), relink_add_program(), relink_add_test_library()

if(CMAKE_VERSION VERSION_LESS 3.20)
  set(Relink_FOUND FALSE)
  set(Relink_NOT_FOUND_MESSAGE "Relink needs CMake 3.20 or later")
  return()
endif()
cmake_policy(VERSION 3.20...3.25)

find_program(RELINK_EXECUTABLE relink DOC "The relink command")
if(NOT RELINK_EXECUTABLE)
  set(Relink_FOUND FALSE)
  set(Relink_NOT_FOUND_MESSAGE "relink is not on PATH. Set RELINK_EXECUTABLE to where it is.")
  return()
endif()

function(_relink_print what result)
  execute_process(COMMAND "${RELINK_EXECUTABLE}" print ${what}
    OUTPUT_VARIABLE path OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(${result} "${path}" PARENT_SCOPE)
endfunction()

# Another version of Relink keeps its files elsewhere.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${RELINK_EXECUTABLE}")

if(NOT TARGET Relink::headers)
  _relink_print(include-dir Relink_INCLUDE_DIR)
  add_library(Relink::headers INTERFACE IMPORTED)
  target_include_directories(Relink::headers INTERFACE "${Relink_INCLUDE_DIR}")
endif()

# relink_use_linker([TARGET...])
#
# Links the targets with Relink or, given none, all that this directory and those below it go on to
# define. Debug configurations are updated. The others are plain, reproducible links.
function(relink_use_linker)
  _relink_print(ld-dir folder)
  get_property(debug GLOBAL PROPERTY DEBUG_CONFIGURATIONS)
  list(JOIN debug "," debug)
  if(NOT debug)
    set(debug Debug)
  endif()
  set(options "-B${folder}" "$<$<CONFIG:${debug}>:LINKER:--incremental>")
  if(CMAKE_C_COMPILER_ID MATCHES "Clang" OR CMAKE_CXX_COMPILER_ID MATCHES "Clang")
    # A clang whose default linker is lld never looks for `ld`.
    list(APPEND options "$<$<OR:$<LINK_LANG_AND_ID:C,Clang>,$<LINK_LANG_AND_ID:CXX,Clang>>:-fuse-ld=relink>")
  endif()
  if("${CMAKE_C_FLAGS} ${CMAKE_CXX_FLAGS} ${CMAKE_EXE_LINKER_FLAGS} ${CMAKE_SHARED_LINKER_FLAGS}"
      MATCHES "(-fuse-ld|--ld-path)=[^ ]*")
    message(WARNING "${CMAKE_MATCH_0} also chooses a linker. Remove it to link with Relink.")
  endif()
  if(ARGC EQUAL 0)
    add_link_options(${options})
  endif()
  foreach(target IN LISTS ARGN)
    target_link_options(${target} PRIVATE ${options})
  endforeach()
endfunction()

include("${CMAKE_CURRENT_LIST_DIR}/RelinkSplit.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/RelinkTest.cmake")
