dg_test(amd_kernels USES gpu gpu_devices onnx passes)

# The model that `tools/bench/make_models.py` exports as retinanet_post, which takes PyTorch. It has no weights.
file(ARCHIVE_EXTRACT INPUT ${CMAKE_CURRENT_SOURCE_DIR}/retinanet_post.tar.xz DESTINATION ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(amd_kernels_test_objects PRIVATE
                           DG_RETINANET_POST="${CMAKE_CURRENT_BINARY_DIR}/retinanet_post/model.onnx")
