<?xml version="1.0" encoding="utf-8"?>
<!-- What an app adds to its own manifest to use the NPU. See docs/install.md. -->
<manifest xmlns:android="http://schemas.android.com/apk/res/android">
  <!-- The DSP reads its library from a real file, not from inside the APK. -->
  <application android:extractNativeLibs="true">
    <!-- Not required, so that the app still installs on other chips, and runs on the CPU there. -->
    <uses-native-library android:name="libcdsprpc.so" android:required="false" />
  </application>
</manifest>
