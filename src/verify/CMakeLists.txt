dg_layer(verify USES cases engine gpu NUMERIC compare.cpp)
