// NVIDIA before sm_80: scalar FMA, and tiles staged through registers.
#pragma once
#include "arch/nvidia.cuh"
