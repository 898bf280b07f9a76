dg_layer(verify USES cases engine NUMERIC compare.cpp)
