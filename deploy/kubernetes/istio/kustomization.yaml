# The nodes in an Istio mesh with sidecars. Clients in the mesh call ptyrpc:7777.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - routing.yaml
  - identity.yaml
patches:
  - path: sidecar.yaml
