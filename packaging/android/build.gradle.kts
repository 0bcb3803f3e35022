// Makes an AAR of the plugin, the DSP libraries and the C header, from the unpacked Android archive:
//   gradle assembleRelease -Parchive=FOLDER
plugins {
    id("com.android.library") version "8.7.3"
}

val archive = file(providers.gradleProperty("archive").orNull ?: error("Give -Parchive=FOLDER, the unpacked archive"))
val nativeLibraries = layout.buildDirectory.dir("native")

val copyLibraries by tasks.registering(Sync::class) {
    from(archive.resolve("lib")) { include("libggml-hexatile.so", "libhexatile-htp-*.so") }
    into(nativeLibraries.map { it.dir("arm64-v8a") })
}
tasks.named("preBuild") { dependsOn(copyLibraries) }

android {
    namespace = "org.hexatile"
    compileSdk = 35
    defaultConfig.minSdk = 31
    sourceSets["main"].manifest.srcFile("AndroidManifest.xml")
    sourceSets["main"].jniLibs.srcDir(nativeLibraries)
    // The NDK cannot strip Hexagon code.
    packaging.jniLibs.keepDebugSymbols += "**/libhexatile-htp-*.so"
}

// Prefab gives an app's CMake the package `hexatile`.
tasks.withType<Zip>().matching { it.name.endsWith("Aar") }.configureEach {
    val module = "prefab/modules/hexatile"
    from("prefab") { into("prefab") }
    from(archive.resolve("include/hexatile.h")) { into("$module/include") }
    from(archive.resolve("lib/libggml-hexatile.so")) { into("$module/libs/android.arm64-v8a") }
}
