dg_test(gpu_solvers USES gpu gpu_devices)
