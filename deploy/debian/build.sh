#!/usr/bin/env bash
# Packages a binary that was built on this machine, and prints the package's path. Needs dpkg-dev.
set -euo pipefail

usage='usage: [REVISION=1] [MAINTAINER="Name <address>"] build.sh BINARY DIRECTORY'
binary=$(realpath "${1:?$usage}")
output=$(realpath -m "${2:?$usage}")
cd "$(dirname "$0")"

if ! said=$("$binary" check registry --etcd http://127.0.0.1:2379 2>&1); then
    printf '%s\n%s must be built with --features etcd\n' "$said" "$binary" >&2
    exit 1
fi
version=$("$binary" --version)
# A pre-release must sort before its release.
version=$(tr - '~' <<<"${version##* }")-${REVISION:-1}
maintainer=${MAINTAINER:-$(git log -1 --format='%an <%ae>')}
export SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct)}

umask 022
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/debian/streamgrid

# put PATH [MODE]: standard input becomes that file of the package.
put() { install -D -m "${2:-644}" /dev/stdin "$root/$1"; }

put usr/bin/streamgrid 755 <"$binary"
strip --remove-section=.comment "$root/usr/bin/streamgrid"
for role in node registry; do
    put "lib/systemd/system/streamgrid-$role.service" <"../systemd/streamgrid-$role.service"
    put "etc/streamgrid/$role.toml" <"../systemd/$role.toml"
done
put usr/lib/sysusers.d/streamgrid.conf <../systemd/streamgrid.sysusers
put usr/lib/tmpfiles.d/streamgrid.conf <../systemd/streamgrid.tmpfiles
put usr/share/streamgrid/trial-secrets.sh 755 <../trial-secrets.sh
"$binary" completions bash | put usr/share/bash-completion/completions/streamgrid
"$binary" completions zsh | put usr/share/zsh/vendor-completions/_streamgrid
gzip -9n <streamgrid.1 | put usr/share/man/man1/streamgrid.1.gz
put usr/share/lintian/overrides/streamgrid <lintian-overrides

doc=usr/share/doc/streamgrid
put $doc/copyright <../../LICENSE
for page in ../../docs/*.md; do
    gzip -9n <"$page" | put "$doc/${page##*/}.gz"
done
gzip -9n <../README.md | put $doc/deploy.md.gz
gzip -9n <<END | put $doc/changelog.Debian.gz
streamgrid ($version) unstable; urgency=medium

  * Package this version. The repository's history lists the changes.

 -- $maintainer  $(date -uR -d "@$SOURCE_DATE_EPOCH")
END

for script in postinst prerm postrm; do
    put "DEBIAN/$script" 755 <"$script"
done
(cd "$root" && find etc -type f -printf '/%p\n' | sort) | put DEBIAN/conffiles
(cd "$root" && find lib usr -type f -print0 | sort -z | xargs -0 md5sum) | put DEBIAN/md5sums
touch "$work/debian/control"
libraries=$(cd "$work" && dpkg-shlibdeps -O "$root/usr/bin/streamgrid")
architecture=$(dpkg --print-architecture)
put DEBIAN/control <<END
Package: streamgrid
Version: $version
Architecture: $architecture
Maintainer: $maintainer
Installed-Size: $(du -sk --apparent-size "$root" | cut -f1)
Depends: ${libraries#*=}, systemd | systemd-standalone-sysusers | systemd-sysusers, systemd | systemd-standalone-tmpfiles | systemd-tmpfiles
Suggests: etcd-server, openssl
Section: net
Priority: optional
Description: publish/subscribe grid for monitoring data
 Agents publish rows under a declared view of one global SQL schema, and
 consumers subscribe with SQL. This package has the servers and the command
 line. No server is started until it has been configured and enabled.
END

mkdir -p "$output"
package=$output/streamgrid_${version}_$architecture.deb
dpkg-deb --root-owner-group --build "$root" "$package" >&2
echo "$package"
