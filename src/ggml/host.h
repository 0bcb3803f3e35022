#pragma once

#include <functional>

#include "base/status.h"

// The plugin links no ggml, so that one file serves every version and soname. It calls ggml's functions by
// their usual names, and host.cpp forwards them to the program's ggml.
namespace hexatile::plugin {

// Gives the address of one of the program's functions, or null.
using FindFunction = std::function<void*(const char* name)>;

// Searches as the loader does for the library that holds `caller`, and then in every other library.
FindFunction functions_seen_from(const void* caller);

// Must succeed before any call to ggml. The error names the program's version and those that the plugin
// knows.
Status bind_host(const FindFunction& find);

}  // namespace hexatile::plugin
