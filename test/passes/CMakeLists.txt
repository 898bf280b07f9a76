dg_test(passes USES onnx passes gpu)
target_sources(passes_test_objects PRIVATE ../onnx/models.cpp)
