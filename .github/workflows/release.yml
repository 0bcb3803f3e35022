# A tag v<version> makes a draft release with every package. A manual run only builds them.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    # It has clang-22, and its C library is the oldest that the archives run on.
    container: debian:12
    timeout-minutes: 180
    strategy:
      fail-fast: false
      matrix:
        target: [linux-x64, linux-arm64, windows-arm64, android-arm64]
    env:
      TARGETS: ${{ matrix.target }}
      NDK: android-ndk-r28c
    steps:
      - name: Install what the checkout needs
        run: |
          apt-get update
          apt-get install -y --no-install-recommends ca-certificates curl git make unzip
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Check that the tag is the project's version
        if: github.ref_type == 'tag'
        run: grep -F "project(hexatile VERSION ${GITHUB_REF_NAME#v} " CMakeLists.txt
      - name: Install the NDK
        if: matrix.target == 'android-arm64'
        run: |
          curl --fail --location --output /tmp/ndk.zip "https://dl.google.com/android/repository/$NDK-linux.zip"
          unzip -q /tmp/ndk.zip -d /opt
          echo "ANDROID_NDK_HOME=/opt/$NDK" >> "$GITHUB_ENV"
      - run: make dist
      - name: Generate text with the archive
        if: matrix.target == 'linux-x64'
        run: |
          scripts/setup.sh llama python model
          mkdir "/tmp/a folder"
          tar -xf dist/*.tar.gz -C "/tmp/a folder" --strip-components 1
          for engine in --compute=cpu --simulate=sm8650; do
            "/tmp/a folder/bin/hexatile" run .deps/demo.gguf "$engine" -p "What is the capital of France?" \
              -n 16 -c 256 --temp 0 | grep Paris
          done
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist/hexatile[-_]*
          if-no-files-found: error

  android:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/checkout@v4
        with:
          repository: termux/termux-packages
          path: termux
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          name: android-arm64
          path: packaging/termux
      - uses: actions/setup-java@v4
        with:
          distribution: temurin
          java-version: 17
      - uses: gradle/actions/setup-gradle@v4
        with:
          gradle-version: "8.9"
      - name: Build the Gradle library
        run: |
          mkdir archive dist
          tar -xf packaging/termux/*.tar.gz -C archive --strip-components 1
          gradle -p packaging/android assembleRelease -Parchive="$PWD/archive"
          name=$(basename packaging/termux/*.tar.gz .tar.gz)
          cp packaging/android/build/outputs/aar/hexatile-release.aar "dist/$name.aar"
      - name: Build the Termux package
        run: |
          cp -r packaging/termux termux/packages/hexatile
          cd termux
          scripts/run-docker.sh env HEXATILE_HOMEPAGE="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            ./build-package.sh -I -a aarch64 hexatile
          cp output/hexatile_*.deb ../dist
      - uses: actions/upload-artifact@v4
        with:
          name: android-packages
          path: dist/*
          if-no-files-found: error

  publish:
    if: github.ref_type == 'tag'
    needs: [build, android]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - name: List the archives in a catalog
        env:
          BASE_URL: ${{ github.server_url }}/${{ github.repository }}/releases/download/${{ github.ref_name }}
        run: python3 packaging/catalog.py dist
      - name: Make a draft release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" dist/* --draft --verify-tag --generate-notes
