dg_test(targets USES cases ref)
