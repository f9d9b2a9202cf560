# find_package(gpubuild) defines GPUBUILD_EXECUTABLE and this function:
#
#   gpubuild_add_shaders(<name>
#     [DIRECTORY <dir> | CONFIG <file>]   the project; by default the current source directory
#     [OUT <dir>]                         by default <name>.shaders in the current binary directory
#     [TARGETS <gpu>...] [PROFILE <profile>] [VARS <name>=<value>...]
#     [DEPENDS <file or target>...]       generated inputs
#     [BUNDLE <stem>])                    makes <name> a library of the bundle `c`
#
# The variable <name>_OUT and the target's property GPUBUILD_OUT hold the output directory.

if(CMAKE_VERSION VERSION_LESS 3.21)
  set(gpubuild_FOUND FALSE)
  set(gpubuild_NOT_FOUND_MESSAGE "gpubuild needs CMake 3.21 or later")
  return()
endif()

# This file is installed in <prefix>/share/cmake/gpubuild, and also in the Python package.
find_program(GPUBUILD_EXECUTABLE gpubuild HINTS
  "${CMAKE_CURRENT_LIST_DIR}/../../../bin" "${CMAKE_CURRENT_LIST_DIR}/../../../Scripts"
  "${CMAKE_CURRENT_LIST_DIR}/../../../../../../bin" "${CMAKE_CURRENT_LIST_DIR}/../../../../../Scripts"
  NO_CMAKE_FIND_ROOT_PATH)
if(NOT GPUBUILD_EXECUTABLE)
  set(gpubuild_FOUND FALSE)
  set(gpubuild_NOT_FOUND_MESSAGE "put gpubuild on the PATH, or set GPUBUILD_EXECUTABLE")
  return()
endif()

cmake_policy(PUSH)
cmake_policy(VERSION 3.21...3.31)

function(gpubuild_add_shaders name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "DIRECTORY;CONFIG;OUT;PROFILE;BUNDLE" "TARGETS;VARS;DEPENDS")
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "gpubuild_add_shaders: unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
  endif()

  set(private_directory "${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${name}.gpubuild")
  set(per_config "")
  get_property(is_multi_config GLOBAL PROPERTY GENERATOR_IS_MULTI_CONFIG)
  if(is_multi_config)
    set(per_config "/$<CONFIG>")
  endif()
  set(stamp "${private_directory}${per_config}/stamp")
  if(NOT DEFINED arg_OUT)
    set(arg_OUT "${name}.shaders${per_config}")
  endif()
  cmake_path(ABSOLUTE_PATH arg_OUT BASE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}" OUTPUT_VARIABLE out)
  if(NOT DEFINED arg_PROFILE)
    set(arg_PROFILE "$<CONFIG>?")
  endif()

  list(TRANSFORM arg_TARGETS PREPEND "--target=")
  list(TRANSFORM arg_VARS PREPEND "--var=")
  set(options ${arg_TARGETS} ${arg_VARS})
  if(NOT arg_PROFILE STREQUAL "")
    list(APPEND options "--profile=${arg_PROFILE}")
  endif()
  if(DEFINED arg_CONFIG)
    cmake_path(ABSOLUTE_PATH arg_CONFIG)
    list(APPEND options "--config=${arg_CONFIG}")
  elseif(NOT DEFINED arg_DIRECTORY)
    set(arg_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  endif()
  if(DEFINED arg_DIRECTORY)
    cmake_path(ABSOLUTE_PATH arg_DIRECTORY)
    list(APPEND options "${arg_DIRECTORY}")
  endif()

  set(step ${name})
  set(command_options "")
  if(DEFINED arg_BUNDLE)
    set(step ${name}_gpubuild)
    list(APPEND command_options BYPRODUCTS "${out}/${arg_BUNDLE}.c" "${out}/${arg_BUNDLE}.h")
  endif()
  if(CMAKE_VERSION VERSION_GREATER_EQUAL 3.28)
    list(APPEND command_options JOB_SERVER_AWARE TRUE)
  endif()
  if(CMAKE_GENERATOR MATCHES "Makefiles")
    # CMake appends each depfile to the previous one, so a deleted shader would keep the step out of date.
    list(APPEND command_options COMMAND "${CMAKE_COMMAND}" -E rm -f
      "${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${step}.dir/compiler_depend.internal")
  endif()
  cmake_path(RELATIVE_PATH stamp BASE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}" OUTPUT_VARIABLE relative_stamp)
  add_custom_command(OUTPUT "${stamp}"
    COMMAND "${GPUBUILD_EXECUTABLE}" build ${options} "--out=${out}" "--stamp=${relative_stamp}" "--depfile=${relative_stamp}.d"
    ${command_options}
    DEPFILE "${stamp}.d"
    DEPENDS ${arg_DEPENDS}
    WORKING_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}"
    COMMENT "Building the shaders of ${name}"
    VERBATIM)
  add_custom_target(${step} ALL DEPENDS "${stamp}")

  if(DEFINED arg_BUNDLE)
    _gpubuild_add_library(${name} "${private_directory}" "${out}" "${arg_BUNDLE}")
    add_dependencies(${name} ${step})
  endif()
  set_property(TARGET ${name} PROPERTY GPUBUILD_OUT "${out}")
  set(${name}_OUT "${out}" PARENT_SCOPE)
endfunction()

# The bundle is included from a file in a language that the project has enabled.
function(_gpubuild_add_library name private_directory out stem)
  set(source "${private_directory}/${stem}_bundle.cpp")
  if(CMAKE_C_COMPILER_LOADED)
    set(source "${private_directory}/${stem}_bundle.c")
  endif()
  file(CONFIGURE OUTPUT "${source}" @ONLY CONTENT [[
#ifdef __has_include
#if !__has_include(<@stem@.c>)
#error "BUNDLE @stem@ needs [bundles.c] in gpubuild.toml, with stem = '@stem@'"
#endif
#endif
#include <@stem@.c>
]])
  add_library(${name} STATIC "${source}")
  target_include_directories(${name} PUBLIC "$<BUILD_INTERFACE:${out}>")
  set_property(TARGET ${name} PROPERTY POSITION_INDEPENDENT_CODE ON)
endfunction()

cmake_policy(POP)
