dg_test(gpu_devices USES gpu_devices)
