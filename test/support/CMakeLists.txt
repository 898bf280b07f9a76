file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(dg_test_support STATIC ${sources})
target_include_directories(dg_test_support PUBLIC ${PROJECT_SOURCE_DIR}/test)
target_link_libraries(dg_test_support PUBLIC dg_ir)
target_precompile_headers(dg_test_support REUSE_FROM dg_test_headers)

# The model that `tools/bench/make_models.py` exports as retinanet_post, which takes PyTorch. It has no weights.
file(ARCHIVE_EXTRACT INPUT ${CMAKE_CURRENT_SOURCE_DIR}/retinanet_post.tar.xz DESTINATION ${CMAKE_CURRENT_BINARY_DIR})
set(DYNAGRAPH_RETINANET_POST ${CMAKE_CURRENT_BINARY_DIR}/retinanet_post/model.onnx CACHE INTERNAL "")
