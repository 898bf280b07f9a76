# Uses ccache and mold where they are installed.
find_program(DYNAGRAPH_CCACHE ccache)
if(DYNAGRAPH_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # These settings let checkouts share objects, and let ccache look through precompiled headers.
  set(CMAKE_CXX_COMPILER_LAUNCHER
      env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 CCACHE_DEPEND=1 CCACHE_PCH_EXTSUM=1
      CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime ${DYNAGRAPH_CCACHE})
endif()

include(CheckLinkerFlag)
check_linker_flag(CXX -fuse-ld=mold DYNAGRAPH_HAS_MOLD)
if(DYNAGRAPH_HAS_MOLD)
  add_link_options(-fuse-ld=mold)
endif()

# dg_precompiled_headers(NAME HEADER...): a target whose headers others reuse with REUSE_FROM.
function(dg_precompiled_headers name)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/${name}.cpp CONTENT "")
  add_library(${name} OBJECT ${PROJECT_BINARY_DIR}/${name}.cpp)
  target_precompile_headers(${name} PRIVATE ${ARGN})
  # A precompiled header differs from build to build, so ccache is given this summary to hash instead.
  file(CONFIGURE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${name}.dir/cmake_pch.hxx.gch.sum
       CONTENT "${ARGN} ${CMAKE_CXX_COMPILER_VERSION}")
endfunction()

set(DG_STANDARD_HEADERS
    <algorithm> <array> <chrono> <cmath> <cstdint> <cstring> <filesystem> <functional> <limits> <map> <memory>
    <mutex> <numeric> <optional> <set> <span> <sstream> <string> <string_view> <unordered_map> <unordered_set>
    <utility> <variant> <vector>)
dg_precompiled_headers(dg_standard_headers ${DG_STANDARD_HEADERS})

# dg_unity_by_folder(TARGET): under CMAKE_UNITY_BUILD, each folder is compiled as one file, which takes a
# third of the time. So the names in unnamed namespaces must differ within a folder.
function(dg_unity_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source ${sources})
    cmake_path(ABSOLUTE_PATH source NORMALIZE OUTPUT_VARIABLE path)
    cmake_path(GET path PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()
