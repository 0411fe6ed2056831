# The nodes behind Envoy, for a cluster with no mesh. Clients call ptyrpc:7777.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - ../../envoy
  - proxy.yaml
