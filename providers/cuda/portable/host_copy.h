// Copies between host buffers. One core moves a large tensor several times more slowly than the bus does.
#pragma once

#include <cstddef>

namespace rocm_ep {

// As memcpy. For a large copy, a few threads help if the process has cores to spare and they are free.
void copy_on_host(char* to, const char* from, size_t bytes);
// A new array's pages are mapped at first touch, which costs more than a copy. This may overwrite the array.
void map_pages(char* array, size_t bytes);

}  // namespace rocm_ep
