dg_test(onnx USES onnx)
