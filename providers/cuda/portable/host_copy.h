// Copies between host buffers. One core moves a large tensor several times more slowly than the bus does.
#pragma once

#include <cstddef>
#include <functional>

namespace rocm_ep {

// Does a part of some work, and must not throw.
using Task = std::function<void(size_t start, size_t bytes)>;

// Calls `task` for all of `bytes`. If they are many, a few threads help with a `share` at a time, provided that the
// process has cores to spare and they are free.
void share_out(size_t bytes, size_t share, const Task& task);
// As memcpy, shared out.
void copy_on_host(char* to, const char* from, size_t bytes);
// A new array's pages are mapped at first touch, which costs more than a copy. This may overwrite the array.
void map_pages(char* array, size_t bytes);

}  // namespace rocm_ep
