# ONNX's schema comes from the installed package. It is moved to a package of our own, so that its classes
# cannot clash with those of onnxruntime or PyTorch in the same process.
execute_process(
  COMMAND ${Python_EXECUTABLE} -c "import importlib.util as u; print(u.find_spec('onnx').submodule_search_locations[0])"
  OUTPUT_VARIABLE onnx_package OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT EXISTS "${onnx_package}/onnx.proto")
  message(FATAL_ERROR "${Python_EXECUTABLE} has no onnx package, which holds the schema; tools/build.sh installs it")
endif()
set(DYNAGRAPH_ONNX_PACKAGE ${onnx_package} CACHE INTERNAL "The folder of the onnx Python package")

set(schema_name ${CMAKE_CURRENT_BINARY_DIR}/dynagraph_onnx)
file(READ ${onnx_package}/onnx.proto schema)
string(REGEX REPLACE "\npackage onnx;" "\npackage dg.onnx.pb;" schema "${schema}")
# SequenceProto and OptionalProto are in a second file.
file(READ ${onnx_package}/onnx-data.proto containers)
string(REGEX REPLACE "\n(syntax|package|import|option) [^\n]*" "" containers "${containers}")
string(APPEND schema "${containers}")
if(NOT schema MATCHES "\noption optimize_for")
  string(APPEND schema "\noption optimize_for = LITE_RUNTIME;\n")
endif()
file(CONFIGURE OUTPUT ${schema_name}.proto CONTENT "@schema@" @ONLY)
# Generating now, and not during the build, lets linters read the header in a tree that is only configured.
if(${schema_name}.proto IS_NEWER_THAN ${schema_name}.pb.cc)
  execute_process(COMMAND ${Protobuf_PROTOC_EXECUTABLE} --cpp_out=. dynagraph_onnx.proto
                  WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} COMMAND_ERROR_IS_FATAL ANY)
endif()

dg_layer(onnx USES ir FOLDERS ops contrib files)
target_sources(dg_onnx PRIVATE ${schema_name}.pb.cc)
target_include_directories(dg_onnx SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR} ${Protobuf_INCLUDE_DIRS})

target_link_libraries(dg_onnx PRIVATE ${DYNAGRAPH_MINIZIP} ZLIB::ZLIB)
