# Hands envoy.yaml to ../kubernetes/envoy, as kustomize reads no file outside a directory.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: ptyrpc-envoy
    files: [envoy.yaml]
