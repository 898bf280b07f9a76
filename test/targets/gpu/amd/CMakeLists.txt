dg_test(amd_kernels USES gpu gpu_devices onnx passes)
target_compile_definitions(amd_kernels_test_objects PRIVATE DG_RETINANET_POST="${DYNAGRAPH_RETINANET_POST}"
                                                            DG_NEWER_ROCM="${PROJECT_BINARY_DIR}/rocm/6")
