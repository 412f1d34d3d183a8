# Nodes dial each registry by its own name, to find the one that leads.
apiVersion: v1
kind: Service
metadata: { name: registry }
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: registry }
  ports: [{ name: grpc, port: 7655 }]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: registry }
spec:
  maxUnavailable: 1
  selector: { matchLabels: { app.kubernetes.io/name: registry } }
---
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: registry }
spec:
  serviceName: registry
  replicas: 3
  podManagementPolicy: Parallel
  minReadySeconds: 10
  selector: { matchLabels: { app.kubernetes.io/name: registry } }
  template:
    metadata: { labels: { app.kubernetes.io/name: registry } }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: { matchLabels: { app.kubernetes.io/name: registry } }
      containers:
        - name: registry
          image: streamgrid
          args:
            - registry
            - --listen=0.0.0.0:7655
            - "--etcd=\
              https://etcd-0.etcd.streamgrid.svc:2379,\
              https://etcd-1.etcd.streamgrid.svc:2379,\
              https://etcd-2.etcd.streamgrid.svc:2379"
            - --etcd-ca=/secrets/etcd-ca.pem
            - --etcd-cert=/secrets/etcd-client.pem
            - --etcd-key=/secrets/etcd-client.key
            - --auth
            - --admin-token-file=/secrets/admin.token
            - --tls-ca=/secrets/ca.pem
            - --tls-cert=/secrets/server.pem
            - --tls-key=/secrets/server.key
            - --allow-host=$(POD).registry.streamgrid.svc
            - --log-format=json
          env:
            - name: POD
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
          readinessProbe:
            httpGet: { scheme: HTTPS, port: grpc, path: /readyz }
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { scheme: HTTPS, port: grpc, path: /healthz }
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: { cpu: 100m, memory: 512Mi }
            limits: { memory: 512Mi }
          ports: [{ name: grpc, containerPort: 7655 }]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: secrets, mountPath: /secrets, readOnly: true }
      volumes:
        - name: secrets
          secret: { secretName: registry, defaultMode: 0440 }
