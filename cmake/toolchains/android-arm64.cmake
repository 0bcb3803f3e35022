# Android 12 or later on ARM64, with the NDK in ANDROID_NDK_HOME. Not yet run.
set(ndk_toolchain $ENV{ANDROID_NDK_HOME}/build/cmake/android.toolchain.cmake)
if(NOT EXISTS ${ndk_toolchain})
  message(FATAL_ERROR "Set ANDROID_NDK_HOME to the folder of an Android NDK, r27 or later")
endif()

set(ANDROID_ABI arm64-v8a)
set(ANDROID_PLATFORM android-31)
set(ANDROID_SUPPORT_FLEXIBLE_PAGE_SIZES ON)
# ggml is not in the NDK's tree.
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE BOTH)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY BOTH)
include(${ndk_toolchain})

# Android's loader follows a run path, but CMake writes none for it.
add_link_options("-Wl,-rpath,$ORIGIN/../lib")
