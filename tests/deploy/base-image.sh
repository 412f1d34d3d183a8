#!/usr/bin/env bash
# Makes a Debian image without a container registry: base-image.sh TAG [PACKAGE]...
# It needs mmdebstrap.
set -euo pipefail

tag=${1:?usage: base-image.sh TAG [PACKAGE]...}
shift
mmdebstrap --quiet --variant=apt "${@/#/--include=}" \
    --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/man/*' \
    --dpkgopt='path-exclude=/usr/share/locale/*' --dpkgopt=force-unsafe-io bookworm - |
    docker import - "$tag"
