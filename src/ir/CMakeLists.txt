dg_layer(ir USES base FOLDERS ops
         NUMERIC ops/contraction.cpp ops/movement.cpp ops/pointwise.cpp)
