dg_layer(base NUMERIC tensor.cpp hash.cpp)
