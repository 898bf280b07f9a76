# Only onnxruntime's headers are needed. The glob makes a build notice when tools/build.sh has installed them.
set(installed ${PROJECT_SOURCE_DIR}/build/onnxruntime/include)
file(GLOB unused CONFIGURE_DEPENDS ${installed}/*)
find_path(DYNAGRAPH_ONNXRUNTIME_HEADERS onnxruntime_ep_c_api.h HINTS ${installed}
          PATH_SUFFIXES onnxruntime onnxruntime/core/session DOC "The folder of onnxruntime's C and C++ headers")
if(DYNAGRAPH_ONNXRUNTIME_HEADERS)
  file(STRINGS ${DYNAGRAPH_ONNXRUNTIME_HEADERS}/onnxruntime_c_api.h api_version REGEX "^#define ORT_API_VERSION ")
  string(REGEX MATCH "[0-9]+" api_version "${api_version}")
endif()
if(NOT api_version GREATER_EQUAL 24)
  unset(DYNAGRAPH_ONNXRUNTIME_HEADERS CACHE)
  message(NOTICE "The onnxruntime provider is left out: it needs the headers of onnxruntime 1.24 or later. "
                 "tools/build.sh installs conda-forge's onnxruntime-cpp if micromamba is on the PATH; or set "
                 "DYNAGRAPH_ONNXRUNTIME_HEADERS to the include folder of one of onnxruntime's releases.")
  return()
endif()

dg_layer(provider USES engine)
target_include_directories(dg_provider SYSTEM PRIVATE ${DYNAGRAPH_ONNXRUNTIME_HEADERS}
                           ${PROJECT_BINARY_DIR}/src/onnx ${Protobuf_INCLUDE_DIRS})

add_library(dynagraph_onnxruntime MODULE $<TARGET_OBJECTS:dg_provider>)
target_link_libraries(dynagraph_onnxruntime PRIVATE dg_engine dg_shared_dependencies)
# onnxruntime unloads a provider, but worker threads and open GPUs outlive that.
target_link_options(dynagraph_onnxruntime PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                    LINKER:--no-undefined LINKER:-z,nodelete)
set_target_properties(dynagraph_onnxruntime PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
add_dependencies(product dynagraph_onnxruntime)
install(TARGETS dynagraph_onnxruntime LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT library)
