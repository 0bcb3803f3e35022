#pragma once

// The loader leaves a weak import null if the firmware lacks it.
#define HEXATILE_OPTIONAL __attribute__((weak))
#define HEXATILE_HAS_IMPORT(name) (&(name) != nullptr)
