#pragma once
#define X_BASE 1
