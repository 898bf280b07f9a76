dg_test(engine USES engine)
