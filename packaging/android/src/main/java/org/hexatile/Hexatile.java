package org.hexatile;

import android.content.Context;
import android.system.ErrnoException;
import android.system.Os;
import java.io.File;

/** Prepares an app's process for the NPU. */
public final class Hexatile {
  // Setting a path replaces the driver's own folders, which hold the DSP's shell.
  private static final String SYSTEM_FOLDERS =
      "/vendor/dsp/cdsp;/vendor/lib/rfsa/adsp;/vendor/dsp;/system/lib/rfsa/adsp";

  private Hexatile() {}

  /**
   * Tells the driver where the DSP libraries are. Call it before any native code loads libcdsprpc.so.
   *
   * @return the plugin's path, for ggml_backend_load(); code that calls hexatile_register() does not need it
   * @throws IllegalStateException if the libraries are not real files, which the DSP needs
   */
  public static String prepare(Context context) throws ErrnoException {
    String folder = context.getApplicationInfo().nativeLibraryDir;
    File plugin = new File(folder, "libggml-hexatile.so");
    if (!plugin.isFile()) {
      throw new IllegalStateException(plugin + " is missing: set packaging.jniLibs.useLegacyPackaging = true");
    }
    for (String name : new String[] {"ADSP_LIBRARY_PATH", "DSP_LIBRARY_PATH"}) {
      String old = Os.getenv(name);
      if (old == null || !old.startsWith(folder + ";")) {
        Os.setenv(name, folder + ";" + (old == null || old.isEmpty() ? SYSTEM_FOLDERS : old), true);
      }
    }
    return plugin.getPath();
  }
}
