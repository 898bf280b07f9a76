dg_test(passes USES onnx passes)
