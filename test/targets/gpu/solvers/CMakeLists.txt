dg_test(gpu_solvers USES gpu gpu_devices)
target_sources(gpu_solvers_test_objects PRIVATE ../amd/machine_code.cpp)
