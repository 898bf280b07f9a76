dg_layer(runtime USES ir NUMERIC statistics.cpp)
