#!/usr/bin/env bash
# Starts the grid of compose.yaml, and first makes the certificates and tokens that are missing.
set -euo pipefail
cd "$(dirname "$0")"

secrets=${SECRETS:-./secrets}
registries=(registry-{1,2,3})
nodes=(node-{a1,a2,b1,b2})
compose=(docker compose)
"${compose[@]}" version &>/dev/null || compose=(docker-compose)

# patiently COMMAND...: runs it until it succeeds, and shows only its last complaint.
patiently() {
    local deadline=$((SECONDS + 120)) said
    until { said=$("$@" 2>&1 >&3); } 3>&1; do
        ((SECONDS < deadline)) || { echo "$said" >&2 && return 1; }
        sleep 1
    done
}

# Until there is a node, the admin has to find the registry that leads.
admin() {
    for registry in "${registries[@]}"; do
        "${compose[@]}" exec -T registry-1 \
            streamgrid --server "$registry:7655" --token-file /secrets/admin.token "$@" && return
    done
}

for server in etcd-{1,2,3} "${registries[@]}" "${nodes[@]}"; do
    [[ -f $secrets/$server/server.pem ]] || ../trial-secrets.sh "$secrets" "${server%-*}" "$server"
done

"${compose[@]}" up -d --no-recreate etcd-{1,2,3} "${registries[@]}"
known=$(patiently admin token list --format csv)
for node in "${nodes[@]}"; do
    file=$secrets/$node/node.token
    if grep -q "^$node," <<<"$known"; then
        [[ -s $file ]] && continue
        patiently admin token revoke "$node"
    fi
    patiently admin token create "$node" --node >"$file"
    chmod 644 "$file"
done

"${compose[@]}" up -d --no-recreate
for node in "${nodes[@]}"; do
    patiently "${compose[@]}" exec -T "$node" \
        curl -fsS --cacert /secrets/ca.pem https://127.0.0.1:7654/readyz >/dev/null
done

secrets=$(cd "$secrets" && pwd)
echo "The grid is ready. To use it as its admin:" >&2
printf 'export %s=%q\n' STREAMGRID_SERVER "127.0.0.1:${PORT_A1:-7654}" \
    STREAMGRID_TLS_CA "$secrets/ca.pem" STREAMGRID_TOKEN_FILE "$secrets/admin.token"
