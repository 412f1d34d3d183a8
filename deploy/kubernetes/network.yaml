# Nothing gets in or out but what is listed. For another site, add its addresses as ipBlocks.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: default }
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - to: [{ podSelector: {} }]
    - to: [{ namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: kube-system } } }]
      ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: etcd }
spec:
  podSelector: { matchLabels: { app.kubernetes.io/name: etcd } }
  ingress:
    - from: [{ podSelector: { matchLabels: { app.kubernetes.io/name: etcd } } }]
      ports: [{ port: 2380 }]
    - from: [{ podSelector: { matchLabels: { app.kubernetes.io/name: registry } } }]
      ports: [{ port: 2379 }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: registry }
spec:
  podSelector: { matchLabels: { app.kubernetes.io/name: registry } }
  ingress:
    - from:
        - podSelector: { matchLabels: { app.kubernetes.io/name: node } }
        - namespaceSelector: { matchLabels: { streamgrid-metrics: "true" } }
      ports: [{ port: 7655 }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: node }
spec:
  podSelector: { matchLabels: { app.kubernetes.io/name: node } }
  ingress:
    - from:
        - podSelector: { matchLabels: { app.kubernetes.io/name: node } }
        - namespaceSelector: { matchLabels: { streamgrid-clients: "true" } }
        - namespaceSelector: { matchLabels: { streamgrid-metrics: "true" } }
      ports: [{ port: 7654 }]
