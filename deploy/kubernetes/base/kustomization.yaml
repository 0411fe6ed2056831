# The nodes alone. Apply ../envoy or ../istio, which add the routing.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - nodes.yaml
configMapGenerator:
  - name: ptyrpc
    files: [config.toml]
    # A new name for each edit would replace the pods, and end their sessions.
    options: { disableNameSuffixHash: true }
images:
  # Where you pushed the image built from deploy/Dockerfile
  - name: ptyrpc
    newName: registry.example.com/ptyrpc
    newTag: "0.1.0"
