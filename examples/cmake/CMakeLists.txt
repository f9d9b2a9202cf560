cmake_minimum_required(VERSION 3.21)
project(scale C)

find_package(gpubuild REQUIRED)

# A generated header that the shaders include.
set(generated "${CMAKE_CURRENT_BINARY_DIR}/generated")
add_custom_command(OUTPUT "${generated}/factor.glsl"
  COMMAND "${CMAKE_COMMAND}" -E copy "${CMAKE_CURRENT_SOURCE_DIR}/factor.in" "${generated}/factor.glsl"
  DEPENDS factor.in
  VERBATIM)

gpubuild_add_shaders(shaders
  DIRECTORY shaders
  OUT shaders
  VARS "generated=${generated}"
  DEPENDS "${generated}/factor.glsl"
  BUNDLE shaders)

add_executable(scale main.c)
target_link_libraries(scale PRIVATE shaders)
