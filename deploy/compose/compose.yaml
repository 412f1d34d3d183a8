# Two sites, joined by the network `wan`. Site A has the majority of etcd. Start it with up.sh.

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  pids_limit: 512
  cpus: 2
  # Docker still resolves the services. A stopped one's name is not looked up elsewhere.
  dns: [127.0.0.1]
  logging: { driver: json-file, options: { max-size: 10m, max-file: "3" } }

x-etcd: &etcd
  <<: *confined
  image: ${ETCD_IMAGE:-streamgrid-etcd}
  restart: unless-stopped
  mem_limit: 512m
  healthcheck:
    test: [CMD, etcdctl, endpoint, health]
    <<: &often { interval: 10s, timeout: 8s, start_period: 30s }

x-etcd-settings: &etcd-settings
  ETCD_DATA_DIR: /data
  ETCD_INITIAL_CLUSTER: etcd-1=https://etcd-1:2380,etcd-2=https://etcd-2:2380,etcd-3=https://etcd-3:2380
  ETCD_LISTEN_CLIENT_URLS: https://0.0.0.0:2379
  ETCD_LISTEN_PEER_URLS: https://0.0.0.0:2380
  ETCD_AUTO_COMPACTION_RETENTION: 1h
  # A member that returns from a cut does not depose the leader.
  ETCD_PRE_VOTE: "true"
  ETCD_CLIENT_CERT_AUTH: "true"
  ETCD_TRUSTED_CA_FILE: /secrets/etcd-ca.pem
  ETCD_CERT_FILE: /secrets/server.pem
  ETCD_KEY_FILE: /secrets/server.key
  ETCD_PEER_CLIENT_CERT_AUTH: "true"
  ETCD_PEER_TRUSTED_CA_FILE: /secrets/etcd-ca.pem
  ETCD_PEER_CERT_FILE: /secrets/server.pem
  ETCD_PEER_KEY_FILE: /secrets/server.key
  ETCDCTL_ENDPOINTS: https://127.0.0.1:2379
  ETCDCTL_CACERT: /secrets/etcd-ca.pem
  ETCDCTL_CERT: /secrets/server.pem
  ETCDCTL_KEY: /secrets/server.key

x-registry: &registry
  <<: *confined
  image: ${IMAGE:-streamgrid}
  restart: unless-stopped
  mem_limit: 512m
  command: [registry, --auth, --admin-token-file=/secrets/admin.token]
  healthcheck:
    test: [CMD, curl, -fsS, --cacert, /secrets/ca.pem, "https://127.0.0.1:7655/readyz"]
    <<: *often

x-tls: &tls
  STREAMGRID_TLS_CA: /secrets/ca.pem
  STREAMGRID_TLS_CERT: /secrets/server.pem
  STREAMGRID_TLS_KEY: /secrets/server.key

x-registry-settings: &registry-settings
  <<: *tls
  STREAMGRID_LISTEN: 0.0.0.0:7655
  STREAMGRID_ALLOW_HOST: registry-1,registry-2,registry-3
  STREAMGRID_ETCD: https://etcd-1:2379,https://etcd-2:2379,https://etcd-3:2379
  STREAMGRID_ETCD_CA: /secrets/etcd-ca.pem
  STREAMGRID_ETCD_CERT: /secrets/etcd-client.pem
  STREAMGRID_ETCD_KEY: /secrets/etcd-client.key

x-node: &node
  <<: *confined
  image: ${IMAGE:-streamgrid}
  restart: unless-stopped
  mem_limit: 2g
  stop_grace_period: 30s
  command: [node, --auth, --token-file=/secrets/node.token, --data=/var/lib/streamgrid]
  healthcheck:
    test: [CMD, curl, -fsS, --cacert, /secrets/ca.pem, "https://127.0.0.1:7654/readyz"]
    <<: *often

x-node-settings: &node-settings
  <<: *tls
  STREAMGRID_LISTEN: 0.0.0.0:7654
  STREAMGRID_REGISTRY: registry-1:7655,registry-2:7655,registry-3:7655

services:
  # Site A
  etcd-1:
    <<: *etcd
    networks: [site-a, wan]
    volumes: ["etcd-1:/data", "${SECRETS:-./secrets}/etcd-1:/secrets:ro"]
    environment:
      <<: *etcd-settings
      ETCD_NAME: etcd-1
      ETCD_ADVERTISE_CLIENT_URLS: https://etcd-1:2379
      ETCD_INITIAL_ADVERTISE_PEER_URLS: https://etcd-1:2380
  etcd-2:
    <<: *etcd
    networks: [site-a, wan]
    volumes: ["etcd-2:/data", "${SECRETS:-./secrets}/etcd-2:/secrets:ro"]
    environment:
      <<: *etcd-settings
      ETCD_NAME: etcd-2
      ETCD_ADVERTISE_CLIENT_URLS: https://etcd-2:2379
      ETCD_INITIAL_ADVERTISE_PEER_URLS: https://etcd-2:2380
  registry-1:
    <<: *registry
    hostname: registry-1
    networks: [site-a, wan]
    volumes: ["${SECRETS:-./secrets}/registry-1:/secrets:ro"]
    environment: *registry-settings
  registry-2:
    <<: *registry
    hostname: registry-2
    networks: [site-a, wan]
    volumes: ["${SECRETS:-./secrets}/registry-2:/secrets:ro"]
    environment: *registry-settings
  node-a1:
    <<: *node
    networks: [site-a, wan]
    ports: ["127.0.0.1:${PORT_A1:-7654}:7654"]
    volumes: ["node-a1:/var/lib/streamgrid", "${SECRETS:-./secrets}/node-a1:/secrets:ro"]
    environment:
      <<: *node-settings
      STREAMGRID_NAME: node-a1
      STREAMGRID_ADVERTISE: node-a1:7654
  node-a2:
    <<: *node
    networks: [site-a, wan]
    ports: ["127.0.0.1:${PORT_A2:-7664}:7654"]
    volumes: ["node-a2:/var/lib/streamgrid", "${SECRETS:-./secrets}/node-a2:/secrets:ro"]
    environment:
      <<: *node-settings
      STREAMGRID_NAME: node-a2
      STREAMGRID_ADVERTISE: node-a2:7654

  # Site B
  etcd-3:
    <<: *etcd
    networks: [site-b, wan]
    volumes: ["etcd-3:/data", "${SECRETS:-./secrets}/etcd-3:/secrets:ro"]
    environment:
      <<: *etcd-settings
      ETCD_NAME: etcd-3
      ETCD_ADVERTISE_CLIENT_URLS: https://etcd-3:2379
      ETCD_INITIAL_ADVERTISE_PEER_URLS: https://etcd-3:2380
  registry-3:
    <<: *registry
    hostname: registry-3
    networks: [site-b, wan]
    volumes: ["${SECRETS:-./secrets}/registry-3:/secrets:ro"]
    environment: *registry-settings
  node-b1:
    <<: *node
    networks: [site-b, wan]
    ports: ["127.0.0.1:${PORT_B1:-7674}:7654"]
    volumes: ["node-b1:/var/lib/streamgrid", "${SECRETS:-./secrets}/node-b1:/secrets:ro"]
    environment:
      <<: *node-settings
      STREAMGRID_NAME: node-b1
      STREAMGRID_ADVERTISE: node-b1:7654
  node-b2:
    <<: *node
    networks: [site-b, wan]
    ports: ["127.0.0.1:${PORT_B2:-7684}:7654"]
    volumes: ["node-b2:/var/lib/streamgrid", "${SECRETS:-./secrets}/node-b2:/secrets:ro"]
    environment:
      <<: *node-settings
      STREAMGRID_NAME: node-b2
      STREAMGRID_ADVERTISE: node-b2:7654

networks:
  site-a:
  site-b:
  wan:
    internal: true

volumes:
  etcd-1:
  etcd-2:
  etcd-3:
  node-a1:
  node-a2:
  node-b1:
  node-b2:
