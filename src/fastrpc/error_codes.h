#pragma once

#include <string>

namespace hexatile::runtime::npu {

// FastRPC's codes, without the DSP's offset.
inline constexpr int kFailed = 0x01;
inline constexpr int kNoMemory = 0x02;
inline constexpr int kExpired = 0x0C;
inline constexpr int kBadParameter = 0x0E;
inline constexpr int kUnsupported = 0x14;
inline constexpr int kWouldBlock = 516;

// Code on the DSP adds an offset to most codes. This takes it off.
int plain_code(int error);

// Whether the error says that the session's process has ended.
bool means_process_is_gone(int error);

// As in "error 0x80000406 (cannot load)".
std::string describe_error(int error);

// What a user can try after this error kept a session from opening. Never empty.
std::string advice_for(int error, const std::string& library);

}  // namespace hexatile::runtime::npu
