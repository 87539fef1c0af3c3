# Links a whole project with Relink, with no edit of the project. docs/build-systems.md is the manual.
#
# Name this file in CMAKE_PROJECT_INCLUDE, or include it from a toolchain file. Each link then runs under
# `relink build`, and so comes to Relink whichever linker the project names.

include_guard(GLOBAL)
get_property(_relink_is_trial GLOBAL PROPERTY IN_TRY_COMPILE)
if(_relink_is_trial)
  return()
endif()
if(CMAKE_VERSION VERSION_LESS 3.21)
  message(FATAL_ERROR "UseRelink.cmake needs CMake 3.21 or later")
endif()

# An IDE's PATH may lack relink, so look beside this file first: where it is unpacked, and in the release archive.
find_program(RELINK_EXECUTABLE relink REQUIRED NO_CMAKE_FIND_ROOT_PATH DOC "The relink command"
  HINTS "${CMAKE_CURRENT_LIST_DIR}/../bin" "${CMAKE_CURRENT_LIST_DIR}/../../../bin")

function(_relink_launch_links directory)
  get_property(debug GLOBAL PROPERTY DEBUG_CONFIGURATIONS)
  list(JOIN debug "," debug)
  if(NOT debug)
    set(debug Debug)
  endif()
  get_directory_property(targets DIRECTORY "${directory}" BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    if(NOT type MATCHES "^(EXECUTABLE|SHARED_LIBRARY|MODULE_LIBRARY)$")
      continue()
    endif()
    foreach(language C CXX)
      get_property(own TARGET ${target} PROPERTY ${language}_LINKER_LAUNCHER)
      set_property(TARGET ${target} PROPERTY ${language}_LINKER_LAUNCHER "${RELINK_EXECUTABLE}" build --quiet -- ${own})
    endforeach()
    set_property(TARGET ${target} APPEND PROPERTY LINK_OPTIONS
      "$<$<LINK_LANGUAGE:C,CXX>:LINKER:$<IF:$<CONFIG:${debug}>,--incremental,--no-incremental>>")
  endforeach()
  get_directory_property(subdirectories DIRECTORY "${directory}" SUBDIRECTORIES)
  foreach(subdirectory IN LISTS subdirectories)
    _relink_launch_links("${subdirectory}")
  endforeach()
endfunction()

# At the end, when the project has made its targets and set any launchers of its own.
cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL _relink_launch_links "${CMAKE_SOURCE_DIR}")
