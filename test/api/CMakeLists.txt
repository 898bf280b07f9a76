dg_test(api USES api verify)
