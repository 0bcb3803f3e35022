#pragma once

#include <vector>

namespace hexatile::os {

// Handles for find_symbol(), in this order: the program, the library that holds `first`, and every library in
// the process. None of them can be unloaded afterwards, except on Windows.
std::vector<void*> loaded_libraries(const void* first);

}  // namespace hexatile::os
