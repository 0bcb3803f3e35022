#pragma once

// Replaces the header of this name in src/. The firmware stand-in defines every import, and says which of
// them the fault list has taken away.
namespace hexatile::platform {
bool firmware_has(const char* import);
}

#define HEXATILE_OPTIONAL
#define HEXATILE_HAS_IMPORT(name) (sizeof(&(name)) != 0 && ::hexatile::platform::firmware_has(#name))
