hexatile_library(base SOURCES *.cpp)

# fmt_library.cpp names templates of fmt 9.
if(fmt_VERSION_MAJOR EQUAL 9)
  target_include_directories(hexatile_base SYSTEM PUBLIC
    $<TARGET_PROPERTY:fmt::fmt-header-only,INTERFACE_INCLUDE_DIRECTORIES>)
else()
  target_link_libraries(hexatile_base PUBLIC fmt::fmt-header-only)
endif()
