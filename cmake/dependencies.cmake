# Layers compile against the headers of protobuf and Abseil; the final link picks one of two forms:
#   dg_static_dependencies  for executables, which then run on machines that have neither library;
#   dg_shared_dependencies  for shared objects, because Debian's static archives are not position independent.
find_package(Threads REQUIRED)

add_library(dg_shared_dependencies INTERFACE)
target_link_libraries(dg_shared_dependencies INTERFACE protobuf::libprotobuf-lite absl::strings absl::str_format
                      absl::flat_hash_map absl::flat_hash_set)

find_library(DYNAGRAPH_PROTOBUF_ARCHIVE libprotobuf-lite.a)
find_library(DYNAGRAPH_ABSEIL_ARCHIVE libabsl_strings.a)
add_library(dg_static_dependencies INTERFACE)
if(DYNAGRAPH_PROTOBUF_ARCHIVE AND DYNAGRAPH_ABSEIL_ARCHIVE)
  cmake_path(GET DYNAGRAPH_ABSEIL_ARCHIVE PARENT_PATH abseil_folder)
  file(GLOB abseil_archives ${abseil_folder}/libabsl_*.a)
  list(JOIN abseil_archives "," abseil_archives)
  # As link options these would come before the objects that need them.
  target_link_libraries(dg_static_dependencies INTERFACE
                        "-Wl,--start-group,${DYNAGRAPH_PROTOBUF_ARCHIVE},${abseil_archives},--end-group")
else()
  target_link_libraries(dg_static_dependencies INTERFACE dg_shared_dependencies)
endif()
