// Preloaded, this makes the host look like another ggml, or like one whose own Hexagon backend is HTP0.
#include <dlfcn.h>

#include <cstdlib>

extern "C" const char* ggml_version() {
  if (const char* version = std::getenv("OTHER_GGML_VERSION")) return version;
  void* base = dlopen("libggml-base.so.0", RTLD_NOW | RTLD_NOLOAD);
  return reinterpret_cast<const char* (*)()>(dlsym(base, "ggml_version"))();
}

extern "C" const void* ggml_backend_dev_by_name(const char* name) { return name; }
