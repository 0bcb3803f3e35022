# A recipe for termux-packages. It packages the Android archive: put that in this folder, and copy the folder to
# packages/hexatile.
# shellcheck shell=bash disable=SC2034 # Termux's build-package.sh reads the variables
TERMUX_PKG_HOMEPAGE=${HEXATILE_HOMEPAGE:-}
TERMUX_PKG_DESCRIPTION="GGUF language models on Qualcomm's Hexagon NPU"
TERMUX_PKG_LICENSE=MIT
TERMUX_PKG_LICENSE_FILE=licenses/hexatile.txt
TERMUX_PKG_MAINTAINER="The Hexatile project"
TERMUX_PKG_VERSION=0.1.0
TERMUX_PKG_DEPENDS="libcurl, openssl"
TERMUX_PKG_EXCLUDED_ARCHES="arm, i686, x86_64"
TERMUX_PKG_SKIP_SRC_EXTRACT=true
TERMUX_PKG_BUILD_IN_SRC=true
# These steps know nothing of Hexagon code, and the rest was checked when the archive was made.
TERMUX_PKG_NO_STRIP=true
TERMUX_PKG_NO_ELF_CLEANER=true
TERMUX_PKG_UNDEF_SYMBOLS_FILES=all

termux_step_post_get_source() {
  mkdir -p "$TERMUX_PKG_SRCDIR"
  tar -xf "$TERMUX_PKG_BUILDER_DIR/hexatile-$TERMUX_PKG_VERSION-android-arm64.tar.gz" -C "$TERMUX_PKG_SRCDIR" \
    --strip-components 1
}

# Under opt/, its llama.cpp does not clash with Termux's.
termux_step_make_install() {
  mkdir -p "$TERMUX_PREFIX"/{bin,opt/hexatile}
  cp -a "$TERMUX_PKG_SRCDIR"/{bin,lib,include,share,licenses} "$TERMUX_PREFIX/opt/hexatile"
  ln -sf ../opt/hexatile/bin/hexatile "$TERMUX_PREFIX/bin/hexatile"
}
