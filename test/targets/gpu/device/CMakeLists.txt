dg_test(gpu_device USES gpu_device)
