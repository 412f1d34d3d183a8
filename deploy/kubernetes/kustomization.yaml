# One site: three members of etcd, three registries and two nodes. ../README.md has the steps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: streamgrid
resources: [namespace.yaml, etcd.yaml, registry.yaml, node.yaml, network.yaml]
# Put the images where the cluster can pull them, and name them here.
images:
  - { name: streamgrid, newName: registry.example.org/streamgrid, newTag: 0.1.0 }
  - { name: streamgrid-etcd, newName: registry.example.org/streamgrid-etcd, newTag: "3.4" }
