#include "../client.h"

const bool rocm_ep::kServesGenai = false;
