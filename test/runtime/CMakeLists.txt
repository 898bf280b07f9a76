dg_test(runtime USES runtime)
