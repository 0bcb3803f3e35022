// The part of Bionic's header that detection uses. android_test.cpp defines the function.
#pragma once

#define PROP_VALUE_MAX 92

extern "C" int __system_property_get(const char* name, char* value);  // NOLINT(bugprone-reserved-identifier)
