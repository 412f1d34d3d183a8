# Holds the catalog. Leave it out if the site has an etcd of its own.
apiVersion: v1
kind: Service
metadata: { name: etcd }
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: etcd }
  ports: [{ name: client, port: 2379 }, { name: peer, port: 2380 }]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: etcd }
spec:
  maxUnavailable: 1
  selector: { matchLabels: { app.kubernetes.io/name: etcd } }
---
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: etcd }
spec:
  serviceName: etcd
  replicas: 3
  podManagementPolicy: Parallel
  minReadySeconds: 10
  selector: { matchLabels: { app.kubernetes.io/name: etcd } }
  template:
    metadata: { labels: { app.kubernetes.io/name: etcd } }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10002
        runAsGroup: 10002
        fsGroup: 10002
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: { matchLabels: { app.kubernetes.io/name: etcd } }
      containers:
        - name: etcd
          image: streamgrid-etcd
          args:
            - --name=$(POD)
            - --data-dir=/data/etcd
            - "--initial-cluster=\
              etcd-0=https://etcd-0.etcd.streamgrid.svc:2380,\
              etcd-1=https://etcd-1.etcd.streamgrid.svc:2380,\
              etcd-2=https://etcd-2.etcd.streamgrid.svc:2380"
            - --listen-client-urls=https://0.0.0.0:2379
            - --listen-peer-urls=https://0.0.0.0:2380
            - --advertise-client-urls=https://$(POD).etcd.streamgrid.svc:2379
            - --initial-advertise-peer-urls=https://$(POD).etcd.streamgrid.svc:2380
            - --auto-compaction-retention=1h
            - --pre-vote
            - --client-cert-auth
            - --trusted-ca-file=/secrets/etcd-ca.pem
            - --cert-file=/secrets/server.pem
            - --key-file=/secrets/server.key
            - --peer-client-cert-auth
            - --peer-trusted-ca-file=/secrets/etcd-ca.pem
            - --peer-cert-file=/secrets/server.pem
            - --peer-key-file=/secrets/server.key
          env:
            - name: POD
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
          readinessProbe:
            timeoutSeconds: 8
            exec:
              command:
                - etcdctl
                - --endpoints=https://127.0.0.1:2379
                - --cacert=/secrets/etcd-ca.pem
                - --cert=/secrets/server.pem
                - --key=/secrets/server.key
                - endpoint
                - health
          resources:
            requests: { cpu: 100m, memory: 512Mi }
            limits: { memory: 512Mi }
          ports: [{ name: client, containerPort: 2379 }, { name: peer, containerPort: 2380 }]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: secrets, mountPath: /secrets, readOnly: true }
            - { name: data, mountPath: /data }
      volumes:
        - name: secrets
          secret: { secretName: etcd, defaultMode: 0440 }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 4Gi } }
