# dg_layer(NAME [USES LAYER...] [FOLDERS SUBFOLDER...] [NUMERIC SOURCE...])
#
# Builds the current folder of src/, with the given subfolders, as the static library dg_NAME. Its headers
# are reached through a tree of links that holds this layer alone, so an include of a layer that is not
# named in USES fails to build. NUMERIC sources hold the loops that touch every element and get -O2.
function(dg_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "USES;FOLDERS;NUMERIC")
  set(sources)
  foreach(folder . ${layer_FOLDERS})
    file(GLOB found CONFIGURE_DEPENDS ${folder}/*.cpp ${folder}/*.hpp)
    list(APPEND sources ${found})
  endforeach()

  set(headers ${sources})
  list(FILTER headers INCLUDE REGEX "\\.hpp$")
  set(links ${PROJECT_BINARY_DIR}/layers/${name})
  foreach(header ${headers})
    file(RELATIVE_PATH spelling ${PROJECT_SOURCE_DIR}/src ${header})
    cmake_path(GET spelling PARENT_PATH parent)
    file(MAKE_DIRECTORY ${links}/${parent})
    file(CREATE_LINK ${header} ${links}/${spelling} SYMBOLIC)
  endforeach()

  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  add_library(dg_${name} STATIC ${sources})
  target_include_directories(dg_${name} PUBLIC ${links})
  list(TRANSFORM layer_USES PREPEND dg_)
  target_link_libraries(dg_${name} PUBLIC ${layer_USES} Threads::Threads ${CMAKE_DL_LIBS})
  target_precompile_headers(dg_${name} REUSE_FROM dg_standard_headers)
  dg_unity_by_folder(dg_${name})
  if(layer_NUMERIC)
    # g++ 12 crashes on a header that was precompiled at another level.
    set_source_files_properties(${layer_NUMERIC} PROPERTIES COMPILE_OPTIONS "-O2;-ftree-vectorize"
                                SKIP_PRECOMPILE_HEADERS ON)
  endif()
endfunction()
