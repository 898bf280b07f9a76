cmake_minimum_required(VERSION 3.22)
project(dynagraph VERSION 0.2.0 LANGUAGES CXX)

option(DYNAGRAPH_TESTS "Build the tests" ON)
set(DYNAGRAPH_OPTIMIZE -O2 CACHE STRING "Optimisation of the compiler itself; numeric loops always get -O2")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_FLAGS_RELEASE ${DYNAGRAPH_OPTIMIZE})
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
# Programs and libraries find the cpu target's module by these, which they load when it is first needed.
include(GNUInstallDirs)
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
list(APPEND CMAKE_INSTALL_RPATH $ORIGIN $ORIGIN/${bin_to_lib} $ORIGIN/../lib)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
# Or CMake would pad the run path with an empty entry, which stands for the current folder.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
# A fused multiply-add rounds once where ONNX rounds twice, which can move a score across a threshold.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off)

include(cmake/build_speed.cmake)
include(cmake/packages.cmake)
include(cmake/dependencies.cmake)
include(cmake/layers.cmake)

# What users run; `all` adds the tests.
add_custom_target(product)

foreach(folder src/base src/ir src/onnx src/fusion src/passes src/runtime src/targets/ref src/targets/cpu
               src/targets/gpu src/engine src/verify/cases src/verify src/api src/provider tools/driver python)
  add_subdirectory(${folder})
endforeach()
if(NOT SKBUILD)
  add_subdirectory(examples)
endif()

if(DYNAGRAPH_OPTIMIZE MATCHES "^-O[01]$")
  install(CODE "message(WARNING \"This is a development build (${DYNAGRAPH_OPTIMIZE}); tools/release.sh installs a faster one\")")
endif()

if(DYNAGRAPH_TESTS)
  enable_testing()
  add_subdirectory(test)
endif()
