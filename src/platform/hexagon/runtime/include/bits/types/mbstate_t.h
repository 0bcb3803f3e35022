#pragma once

// libc++'s <algorithm> names this type and never uses it.
struct mbstate_t {};
