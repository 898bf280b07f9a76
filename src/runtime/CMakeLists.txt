dg_layer(runtime USES ir fusion NUMERIC statistics.cpp)
