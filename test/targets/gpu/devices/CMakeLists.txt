dg_test(gpu_devices USES ir gpu_devices)
