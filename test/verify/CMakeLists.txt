dg_test(verify USES verify)
