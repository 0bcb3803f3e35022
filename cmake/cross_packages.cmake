# fmt, CLI11, nlohmann/json, Vulkan and curl are used as headers only, so a cross build takes this machine's.
# They are copied because the folder that holds them also holds this machine's C library.
set(HEXATILE_HOST_INCLUDE /usr/include CACHE PATH "Where fmt/, CLI/, nlohmann/, vulkan/ and curl/ are")

function(hexatile_borrow_headers package target folder)
  file(COPY ${HEXATILE_HOST_INCLUDE}/${folder} DESTINATION ${PROJECT_BINARY_DIR}/borrowed)
  add_library(${target} INTERFACE IMPORTED)
  target_include_directories(${target} INTERFACE ${PROJECT_BINARY_DIR}/borrowed)
  file(TOUCH ${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/${package}Config.cmake)
endfunction()

hexatile_borrow_headers(fmt fmt::fmt-header-only fmt)
hexatile_borrow_headers(CLI11 CLI11::CLI11 CLI)
hexatile_borrow_headers(nlohmann_json nlohmann_json::nlohmann_json nlohmann)
file(GLOB vulkan_headers ${HEXATILE_HOST_INCLUDE}/vulkan/v*.h)
file(COPY ${vulkan_headers} DESTINATION ${PROJECT_BINARY_DIR}/borrowed/vulkan)
file(COPY ${HEXATILE_HOST_INCLUDE}/vk_video DESTINATION ${PROJECT_BINARY_DIR}/borrowed)
set(VULKAN_INCLUDE_DIR ${PROJECT_BINARY_DIR}/borrowed)
# Debian keeps curl's headers in a folder for the architecture, although they are the same for all.
file(GLOB curl_headers ${HEXATILE_HOST_INCLUDE}/curl/*.h ${HEXATILE_HOST_INCLUDE}/*-linux-gnu/curl/*.h)
file(COPY ${curl_headers} DESTINATION ${PROJECT_BINARY_DIR}/borrowed/curl)
set(CURL_INCLUDE_DIR ${PROJECT_BINARY_DIR}/borrowed)

target_compile_definitions(fmt::fmt-header-only INTERFACE FMT_HEADER_ONLY)
file(STRINGS ${HEXATILE_HOST_INCLUDE}/fmt/core.h fmt_is_9 REGEX "define FMT_VERSION 9")
if(fmt_is_9)
  file(WRITE ${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/fmtConfig.cmake "set(fmt_VERSION_MAJOR 9)")
endif()
