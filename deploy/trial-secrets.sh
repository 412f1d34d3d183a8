#!/usr/bin/env bash
# Makes one server's certificates for a trial. A real grid gets them from the site's authority.
set -euo pipefail

usage() {
    cat >&2 <<END
usage: ${0##*/} DIR node|registry|etcd NAME [DNS-NAME | IP-ADDRESS]...

Writes DIR/NAME, which holds all that this server needs. Its certificate is good for 90 days, for
NAME, the further names and loopback. Another run renews it. The first run also makes two
authorities, one for the grid and one for etcd, and DIR/admin.token.
END
    exit 2
}

[[ $# -ge 3 && $2 =~ ^(node|registry|etcd)$ && $3 =~ ^[[:alnum:]][[:alnum:].-]*$ ]] || usage
directory=$1 role=$2 name=$3
names=DNS:localhost,IP:127.0.0.1
for other in "${@:3}"; do
    if [[ $other =~ ^[0-9.]+$ || $other =~ ^[[:xdigit:]]*:[[:xdigit:]:.]+$ ]]; then
        names+=,IP:$other
    elif [[ $other =~ ^(\*\.)?[[:alnum:].-]+$ ]]; then
        names+=,DNS:$other
    else
        usage
    fi
done

# create STEM COMMON-NAME OPTION...: a new key in STEM.key, and its certificate in STEM.pem.
create() {
    local said
    said=$(openssl req -config /dev/null -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc \
        -keyout "$1.key.new" -out "$1.pem.new" -subj "/CN=${2:0:64}" "${@:3}" 2>&1) ||
        { echo "$said" >&2 && exit 1; }
    mv "$1.key.new" "$1.key"
    mv "$1.pem.new" "$1.pem"
}

# issue AUTHORITY STEM USES
issue() {
    create "$name/$2" "$name" -days 90 -CA "$1.pem" -CAkey "$1.key" \
        -addext basicConstraints=critical,CA:FALSE -addext keyUsage=critical,digitalSignature \
        -addext "extendedKeyUsage=$3" -addext "subjectAltName=$names"
    cp "$1.pem" "$name/"
}

umask 077
mkdir -p "$directory"
cd "$directory"
# This alone keeps other users out: a server's files are readable for the sake of a container's user.
[[ $(find . -prune -perm 700) ]] || { echo "$directory must have the mode 700" >&2 && exit 1; }

# Whoever etcd lets in controls the grid, so a node's certificate must be worth nothing to it.
for authority in ca etcd-ca; do
    [[ -f $authority.pem ]] || create "$authority" "Streamgrid trial $authority" -days 365 \
        -addext basicConstraints=critical,CA:TRUE,pathlen:0 -addext keyUsage=critical,keyCertSign
done
[[ -f admin.token ]] || openssl rand -hex 32 >admin.token

mkdir -p "$name"
case $role in
node) issue ca server serverAuth,clientAuth ;;
etcd) issue etcd-ca server serverAuth,clientAuth ;;
registry)
    issue ca server serverAuth,clientAuth
    issue etcd-ca etcd-client clientAuth
    cp admin.token "$name/"
    ;;
esac
chmod -R go+rX "$name"
