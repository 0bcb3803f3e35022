# `cmake --install`. The tool finds the plugin in ../lib, and the plugin finds the rest beside itself.
set(library_folder lib)
if(WIN32)
  set(library_folder bin)
endif()

foreach(target hexatile hexatile-emulate ggml-hexatile hexatile-sim)
  if(TARGET ${target})
    install(TARGETS ${target} RUNTIME DESTINATION bin LIBRARY DESTINATION ${library_folder})
    set_target_properties(${target} PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
    if(NOT HEXATILE_BUNDLED)
      set_target_properties(${target} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
    endif()
  endif()
endforeach()

if(TARGET hexatile-sim-native)
  install(TARGETS hexatile-sim-native hexatile-sim-emulator DESTINATION lib)
endif()

# On Windows too they go in lib/, where they are signed as a package of their own.
list(TRANSFORM HEXATILE_DSP_VERSIONS REPLACE ".+" "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libhexatile-htp-v\\0.so"
     OUTPUT_VARIABLE dsp_libraries)
install(FILES ${dsp_libraries} DESTINATION lib)

if(WIN32)
  install(FILES packaging/windows/libhexatile-htp.inf DESTINATION lib)
  install(FILES packaging/windows/sign.ps1 DESTINATION .)
elseif(ANDROID)
  install(PROGRAMS packaging/android/adb-run.sh DESTINATION .)
  install(FILES packaging/android/AndroidManifest.xml DESTINATION share/doc/hexatile)
endif()
install(FILES LICENSE README.md CONTRIBUTING.md DESTINATION share/doc/hexatile)
install(DIRECTORY docs DESTINATION share/doc/hexatile)
