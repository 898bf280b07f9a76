add_subdirectory(device)
add_subdirectory(devices)

dg_layer(gpu USES gpu_device runtime FOLDERS plan codegen lowering execution solvers)
