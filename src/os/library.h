#pragma once

#include <filesystem>

#include "base/status.h"

namespace hexatile::os {

// Libraries stay loaded, because their threads may outlive any user. The code is kNotFound if the library
// itself is absent, and kFailed if it is damaged or lacks a dependency.
Result<void*> load_library(const std::filesystem::path& path);
// The first of these that loads, or the error of the first.
Result<void*> load_first_library(std::initializer_list<std::filesystem::path> paths);

// Null if the library has no such symbol.
void* find_symbol(void* library, const char* name);
// The same for a function that a header declares, with the declared type.
#define HEXATILE_FIND_FUNCTION(library, name) \
  reinterpret_cast<decltype(&(name))>(::hexatile::os::find_symbol(library, #name))

// The folder of the library or program that holds this code.
std::filesystem::path module_folder();

}  // namespace hexatile::os
