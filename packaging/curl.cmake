# The initial cache for the libcurl.dll in the Windows archive: HTTP over Windows' own TLS, with no other library.
foreach(name BUILD_SHARED_LIBS HTTP_ONLY CURL_USE_SCHANNEL)
  set(${name} ON CACHE BOOL "")
endforeach()
foreach(name BUILD_CURL_EXE BUILD_TESTING BUILD_EXAMPLES BUILD_LIBCURL_DOCS BUILD_MISC_DOCS ENABLE_CURL_MANUAL
             CURL_USE_LIBPSL CURL_USE_LIBSSH2 CURL_USE_PKGCONFIG USE_LIBIDN2 USE_NGHTTP2 CURL_ZLIB CURL_BROTLI CURL_ZSTD
             PICKY_COMPILER)
  set(${name} OFF CACHE BOOL "")
endforeach()
