# Also builds on its own, against an installed dynagraph.
cmake_minimum_required(VERSION 3.22)
project(dynagraph_examples LANGUAGES CXX)

if(NOT TARGET dynagraph::dynagraph)
  find_package(dynagraph REQUIRED)
endif()
find_path(STB_INCLUDE_DIR stb_image.h PATH_SUFFIXES stb REQUIRED)
find_library(STB_LIBRARY stb REQUIRED)

add_executable(detect detect.cpp)
target_include_directories(detect SYSTEM PRIVATE ${STB_INCLUDE_DIR})
target_link_libraries(detect PRIVATE dynagraph::dynagraph ${STB_LIBRARY})

if(TARGET product)
  add_dependencies(product detect)
endif()
