# A producer lives on one node, so agents and consumers dial a pod by its own name.
apiVersion: v1
kind: Service
metadata: { name: node }
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: node }
  ports: [{ name: grpc, port: 7654 }]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: node }
spec:
  maxUnavailable: 1
  selector: { matchLabels: { app.kubernetes.io/name: node } }
---
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: node }
spec:
  serviceName: node
  replicas: 2
  podManagementPolicy: Parallel
  minReadySeconds: 10
  selector: { matchLabels: { app.kubernetes.io/name: node } }
  template:
    metadata: { labels: { app.kubernetes.io/name: node } }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # A chown of every file after a crash would look like a restored copy, and draw a gap notice.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: { matchLabels: { app.kubernetes.io/name: node } }
      containers:
        - name: node
          image: streamgrid
          args:
            - node
            - --name=$(POD)
            - --listen=0.0.0.0:7654
            - --advertise=$(POD).node.streamgrid.svc:7654
            - "--registry=\
              registry-0.registry.streamgrid.svc:7655,\
              registry-1.registry.streamgrid.svc:7655,\
              registry-2.registry.streamgrid.svc:7655"
            - --data=/var/lib/streamgrid/node
            - --auth
            - --token-file=/secrets/node.token
            - --tls-ca=/secrets/ca.pem
            - --tls-cert=/secrets/server.pem
            - --tls-key=/secrets/server.key
            - --log-format=json
          env:
            - name: POD
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
          # A node that has lost the registry still carries rows, so only its start waits for one.
          startupProbe:
            httpGet: { scheme: HTTPS, port: grpc, path: /readyz }
            timeoutSeconds: 5
            periodSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: { scheme: HTTPS, port: grpc, path: /healthz }
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: { cpu: 500m, memory: 2Gi }
            limits: { memory: 2Gi }
          ports: [{ name: grpc, containerPort: 7654 }]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: secrets, mountPath: /secrets, readOnly: true }
            - { name: data, mountPath: /var/lib/streamgrid }
      volumes:
        - name: secrets
          secret: { secretName: node, defaultMode: 0440 }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 50Gi } }
