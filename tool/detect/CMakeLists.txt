find_package(nlohmann_json REQUIRED)
# Only the headers are needed: the loader is opened at run time.
find_path(VULKAN_INCLUDE_DIR vulkan/vulkan_core.h REQUIRED)

set(catalog_file ${PROJECT_SOURCE_DIR}/packaging/runtime-catalog.json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${catalog_file})
file(READ ${catalog_file} catalog)
file(CONFIGURE OUTPUT runtime_catalog.inc CONTENT "R\"json(@catalog@)json\"\n" @ONLY)

hexatile_library(detect SOURCES *.cpp ../json.cpp LINKS hexatile_runtime hexatile_sim_settings $<$<PLATFORM_ID:Windows>:setupapi>)
target_include_directories(hexatile_detect PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
set_source_files_properties(json_report.cpp PROPERTIES COMPILE_DEFINITIONS HEXATILE_VERSION="${PROJECT_VERSION}")
target_include_directories(hexatile_detect SYSTEM PRIVATE ${VULKAN_INCLUDE_DIR})
# Nothing here is hot.
target_compile_options(hexatile_detect PRIVATE -O1)
hexatile_precompile(hexatile_detect)
