add_subdirectory(device)
add_subdirectory(devices)

dg_layer(gpu USES gpu_device runtime passes FOLDERS plan codegen lowering execution solvers)
