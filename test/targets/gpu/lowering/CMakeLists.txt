dg_test(gpu_lowering USES gpu gpu_devices onnx passes)
target_compile_definitions(gpu_lowering_test_objects PRIVATE DG_RETINANET_POST="${DYNAGRAPH_RETINANET_POST}")
