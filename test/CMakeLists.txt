find_package(GTest REQUIRED)
include(GoogleTest)

# Tests spend their time in the library, and build several times faster without optimisation.
add_compile_options(-O0)
dg_precompiled_headers(dg_test_headers ${DG_STANDARD_HEADERS} <gmock/gmock.h> <gtest/gtest.h>)

# dg_test(NAME USES LAYER...): the current folder's sources as the GoogleTest program NAME_test.
function(dg_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "USES")
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_library(${name}_test_objects OBJECT ${sources})
  list(TRANSFORM test_USES PREPEND dg_)
  target_link_libraries(${name}_test_objects PUBLIC ${test_USES})
  target_include_directories(${name}_test_objects PRIVATE ${PROJECT_SOURCE_DIR}/test)
  target_precompile_headers(${name}_test_objects REUSE_FROM dg_test_headers)
  dg_unity_by_folder(${name}_test_objects)
  add_executable(${name}_test)
  target_link_libraries(${name}_test PRIVATE ${name}_test_objects dg_test_support GTest::gmock_main
                                             dg_static_dependencies)
  gtest_discover_tests(${name}_test TEST_PREFIX ${name}. DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
                       PROPERTIES ENVIRONMENT DYNAGRAPH_CACHE_DIR=${PROJECT_BINARY_DIR}/cache)
endfunction()

file(GLOB_RECURSE folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
list(REMOVE_ITEM folders CMakeLists.txt)
foreach(folder ${folders})
  cmake_path(GET folder PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
