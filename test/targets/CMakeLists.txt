dg_test(targets USES cases cpu gpu gpu_devices ref)

add_test(NAME targets.cpu_without_avx2 COMMAND targets_test --gtest_filter=*/cpu_*)
set_tests_properties(targets.cpu_without_avx2 PROPERTIES ENVIRONMENT DYNAGRAPH_CPU_BASELINE=1)
