dg_layer(verify USES engine NUMERIC compare.cpp)
